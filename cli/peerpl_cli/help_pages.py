"""`--help` shows the flags that most people need, and an example. `--help-all` shows every flag."""

from typing import NamedTuple

import click


class Page(NamedTuple):
    """`groups` has the flags under each heading. Without any, the command has few, and all are shown."""

    example: str
    groups: dict[str, str] = {}


_ENV = "--env --env-kwargs --import"
PAGES = {
    "import": Page(
        "logs.csv --observations stock,price --actions order --rewards profit --out demos.h5",
        {
            "Output": "--out",
            "What the columns mean": "--observations --actions --action-names --rewards --schema",
            "Who acted, and how": "--propensity --demonstrator",
            "What an episode is": "--episode-id --time --episode-length",
            "With a simulator": "--env --import",
        },
    ),
    "compare": Page(
        "demos.h5 --out result",
        {
            "Output": "--out --json",
            "What to try": "--methods --minutes --preset",
            "How to judge": "--baseline --measure --offline --require-gain --accept-estimate",
            "With a simulator": "--env --import",
            "Hardware": "--workers",
        },
    ),
    "inspect": Page(
        "demos.h5 --audit --out audit.html", {"Output": "--json", "The audit": "--audit --out --suspects"}
    ),
    "evaluate": Page(
        "new.safetensors --against old.safetensors --require-gain",
        {
            "How to judge": "--against --demos --episodes --score --measure --require-gain --accept-estimate",
            "Output": "--json --out --video",
            "Where to play": _ENV,
        },
    ),
    "export": Page("result/best.safetensors --to onnx --out policy.onnx"),
    "curate": Page(
        "demos.h5 --out better.h5", {"Output": "--out --list --json", "What to keep": "--keep --trim"}
    ),
    "train-bc": Page(
        "demos.h5 --preset human --out clone.safetensors",
        {
            "Output": "--out --log",
            "The method": "--method --xi --preset --init",
            "What it learns from": "--weights --top --takeovers",
            "Training": "--steps --seed --device",
        },
    ),
    "record": Page(
        "clone.safetensors --supervisor teacher:watch --episodes 30 --seed 1 --out round1.h5",
        {
            "What to record": "--out --episodes --seed --greedy --supervisor",
            "Noise": "--noise --noise-rates",
            "Where to play": _ENV,
        },
    ),
    "promote": Page(
        "result/best.safetensors --out service",
        {
            "Output": "--out --json",
            "How to judge": "--against --episodes --score --demos --accept-estimate",
            "Where to play": _ENV,
        },
    ),
    "train-rl": Page(
        "--init result/best.safetensors --demos demos.h5 --out practised",
        {
            "Training": "--out --init --demos --algo --steps --seeds",
            "Noisy rewards": "--reward --levels --noise --inject",
            "Where to play": _ENV,
        },
    ),
    "train-expert": Page(
        "--env CartPole-v1 --target-return 100 --out expert.safetensors",
        {
            "Output": "--out --log",
            "Training": "--steps --target-return --seed --device",
            "Where to play": _ENV,
        },
    ),
    "cotrain": Page(
        "--env CartPole-v1 --out pair",
        {
            "Training": "--out --method --xi --steps --init --seed",
            "The two views": "--mask-a --mask-b",
            "Where to play": _ENV,
        },
    ),
    "tie-breaking": Page("--xi 0.1"),
    "study": Page(
        "grid.yaml --out runs", {"Files": "--out --input --section", "Hardware": "--workers --ray-address"}
    ),
    "report": Page("runs --out report.html"),
    "init": Page("my-project --demos logs.csv --env CartPole-v1"),
    "sources": Page("--config params.yaml --section import"),
}
_IN_FULL = "peerpl.help_in_full"


def _show_all(context: click.Context, _: click.Parameter, is_asked: bool) -> None:
    if is_asked and not context.resilient_parsing:
        context.meta[_IN_FULL] = True
        click.echo(context.get_help())
        context.exit()


class PagedCommand(click.Command):
    def __init__(self, plain: click.Command) -> None:
        in_full = click.Option(
            ["--help-all"],
            is_flag=True,
            is_eager=True,
            expose_value=False,
            callback=_show_all,
            help="Show every flag.",
        )
        super().__init__(
            plain.name, callback=plain.callback, params=[*plain.params, in_full], help=plain.help
        )
        self._page = PAGES[str(plain.name)]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rest = {
            one.opts[0]: row
            for one in self.get_params(ctx)
            if isinstance(one, click.Option) and (row := one.get_help_record(ctx))
        }
        with formatter.section("Example"):
            formatter.write(f"  peerpl {self.name} {self._page.example}\n")
        for heading, flags in self._page.groups.items():
            with formatter.section(heading):
                formatter.write_dl([rest.pop(flag) for flag in flags.split()])
        if self._page.groups and not ctx.meta.get(_IN_FULL):
            formatter.write_paragraph()
            formatter.write_text("--help-all shows every flag.")
            return
        with formatter.section("Other options" if self._page.groups else "Options"):
            formatter.write_dl(list(rest.values()))
