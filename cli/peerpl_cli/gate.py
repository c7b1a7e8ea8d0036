"""`--require-gain`, which makes a command's exit status its verdict."""

from collections.abc import Callable
from typing import Any, NamedTuple

import click


def gate_options(command: Callable[..., None]) -> Callable[..., None]:
    accept = click.option(
        "--accept-estimate", is_flag=True, help="Let a clear gain that is only estimated pass --require-gain."
    )
    require = click.option(
        "--require-gain", is_flag=True, help="Exit with 1 unless a clear gain was measured."
    )
    return require(accept(command))


class Gate(NamedTuple):
    is_required: bool
    accepts_estimate: bool

    @classmethod
    def of(cls, flags: dict[str, Any]) -> "Gate":
        """Takes its two flags out of `flags`."""
        gate = cls(flags.pop("require_gain"), flags.pop("accept_estimate"))
        if gate.accepts_estimate and not gate.is_required:
            raise click.UsageError("--accept-estimate needs --require-gain")
        return gate

    def check(self, gain: Any) -> None:
        """`gain` is an `Against` or an `Estimate`."""
        if not self.is_required:
            return
        if gain.reading != "gain":
            raise click.ClickException("--require-gain is not met, as there is no clear gain")
        if gain.advice != "switch" and not self.accepts_estimate:
            raise click.ClickException(
                "--require-gain is not met, as the gain is only an estimate; --accept-estimate lets it pass"
            )
