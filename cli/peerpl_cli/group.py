"""The `peerpl` command group, and the one place where errors become a line and an exit status."""

import importlib
import os
import sys
import traceback
from pathlib import Path
from typing import NoReturn

import click

from peerpl.compat import explaining_the_stack
from peerpl.errors import PeerPLError, did_you_mean, fault_of, printable
from peerpl.version import __version__
from peerpl_cli.help_pages import PagedCommand

# Grouped by the user's situation, as the README is. The summaries stand here so that `peerpl --help` imports
# no command.
SITUATIONS = {
    "With a log from an agent": {
        "import": "Read logs or a dataset into a demonstration file.",
        "compare": "Find the best policy in that file, and say what helped.",
        "inspect": "Describe a file, or audit how weak its demonstrations are.",
        "evaluate": "Score a policy by playing it, or on held-out demonstrations.",
        "export": "Write a policy as ONNX or an SB3 zip, or a file for Minari.",
    },
    "With demonstrations by people, also": {
        "curate": "Drop weak episodes and idle steps, and say why.",
        "train-bc": "Train one clone; --preset human suits people's data.",
    },
    "To keep improving a policy": {
        "record": "Record its episodes, with a supervisor or with noise.",
        "promote": "Put a policy in service if it beats the one that is.",
    },
    "With noisy rewards": {
        "train-rl": "Learn in a simulator from noisy rewards.",
    },
    "To reproduce the paper": {
        "train-expert": "Train a weak demonstrator with PPO.",
        "cotrain": "Train two agents that teach each other across two views.",
        "tie-breaking": "Show how the peer reward breaks ties (Table A1).",
        "study": "Run one command over a grid of settings.",
        "report": "Gather results in a table and an HTML page.",
    },
    "To rerun your steps with DVC": {
        "init": "Write a DVC project for your own logs or environment.",
        "sources": "Print digests of your logs or modules, for that project.",
    },
}
COMMANDS = {name: summary for commands in SITUATIONS.values() for name, summary in commands.items()}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            raise click.UsageError(f"unknown command '{cmd_name}'{did_you_mean(cmd_name, COMMANDS)}")
        module = importlib.import_module(f"peerpl_cli.commands.{cmd_name.replace('-', '_')}")
        return PagedCommand(module.command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for situation, commands in SITUATIONS.items():
            with formatter.section(situation):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in commands.items()])


@click.group(
    cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__)
def group() -> None:
    """Learn a policy from imperfect demonstrations or noisy rewards.

    Most jobs take two commands, import and then compare.
    `peerpl COMMAND --help` shows an example and its flags.
    """


def _fail(message: str, status: int) -> NoReturn:
    click.echo(printable(message), err=True)
    sys.exit(status)


def run(args: list[str] | None, interrupted: str) -> NoReturn:
    try:
        with explaining_the_stack():
            status = group.main(args, prog_name="peerpl", standalone_mode=False) or 0
    except SystemExit as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        if "_PEERPL_COMPLETE" in os.environ or (
            error.code and isinstance(error.__context__, BrokenPipeError)
        ):
            raise  # click's own, after a shell's completion or when nobody reads the output
        _fail(f"Error: line {place.lineno} of {Path(place.filename).name} raised {fault_of(error)}", 1)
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
    sys.exit(status)
