"""The `peerpl` command group, and the one place where errors become a line and an exit status."""

import importlib
import os
import sys
from typing import NoReturn, cast

import click

from peerpl.compat import explaining_the_stack
from peerpl.errors import PeerPLError, did_you_mean, printable
from peerpl.version import __version__

# The summaries stand here so that `peerpl --help` imports no command.
COMMANDS = {
    "init": "Write a DVC project for your own environment or file.",
    "train-expert": "Train a weak PPO demonstrator.",
    "record": "Record a policy's episodes to HDF5, with optional noise.",
    "import": "Bring in demonstrations from another format.",
    "curate": "Drop a file's weak episodes and idle steps, and say why.",
    "train-bc": "Clone demonstrations with PeerBC.",
    "compare": "Find the best policy from weak data, and say what helped.",
    "evaluate": "Score a policy by playing it, or on held-out demonstrations.",
    "train-rl": "Learn from noisy rewards with PeerRL.",
    "cotrain": "Train two agents that teach each other across two views.",
    "tie-breaking": "Show how the peer reward breaks ties (Table A1).",
    "inspect": "Check and describe a file, or audit how weak its demonstrations are.",
    "export": "Write a policy as ONNX or an SB3 zip, or demonstrations for Minari.",
    "study": "Run a grid of settings over one stage.",
    "report": "Compare results in a table and an HTML page.",
    "sources": "List the digests of your own environment's modules, for DVC.",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            raise click.UsageError(f"unknown command '{cmd_name}'{did_you_mean(cmd_name, COMMANDS)}")
        module = importlib.import_module(f"peerpl_cli.commands.{cmd_name.replace('-', '_')}")
        return cast(click.Command, module.command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(
    cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__)
def group() -> None:
    """Learn policies from weak supervision."""


def _fail(message: str, status: int) -> NoReturn:
    click.echo(printable(message), err=True)
    sys.exit(status)


def run(args: list[str] | None, interrupted: str) -> NoReturn:
    try:
        with explaining_the_stack():
            sys.exit(group.main(args, prog_name="peerpl", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(f"Error: {error.format_message()}", error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        _fail(interrupted, 130)
    except (PeerPLError, OSError) as error:
        if os.environ.get("PEERPL_DEBUG"):
            raise
        _fail(f"Error: {error}", 1)
