"""Write docs/reference.md from the commands, the public functions and the records' docstrings."""

import inspect
import re
import types
import typing
from collections import Counter
from pathlib import Path

import click
from pydantic import JsonValue

import peerpl
from peerpl.config.importing import Meaning
from peerpl.config.rl import ALGORITHMS
from peerpl.demos.schema import Schema
from peerpl.envs.spec import EnvSpec
from peerpl.evaluation.scores import Scores
from peerpl.evidence.held_out import HeldOut
from peerpl.importers.facts import ImportFacts
from peerpl.policies.header import Header
from peerpl.reports.audit_findings import AuditFindings
from peerpl.reports.comparison import Comparison
from peerpl.reports.rankings import Curation
from peerpl.reports.study_index import StudyIndex
from peerpl.runtime.records import Record, Settings
from peerpl.scaffold.promotion import Promotion
from peerpl_cli.group import COMMANDS, group
from peerpl_cli.help_pages import PAGES

PAGE = Path(__file__).with_name("reference.md")
WHERE_FOUND = {
    Comparison: "`compare`'s `metrics.json`",
    Scores: "`evaluate --json`",
    HeldOut: "`evaluate --demos --json`",
    ImportFacts: "`import --json`",
    AuditFindings: "The key `audit` of `inspect --audit --json`",
    Curation: "`curate --json`",
    Promotion: "`promote`'s `decision.json`",
    StudyIndex: "`study.json`",
    Header: "A checkpoint's metadata",
    EnvSpec: "The environment, in both kinds of file",
}
TYPE_NAMES = {str: "text", int: "integer", float: "number", bool: "boolean", types.NoneType: "null"}
SHARED_BY = 4  # commands, from which on a flag is described once for all


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def flags_of(command):
    context = click.Context(command)
    options = [one for one in command.params if isinstance(one, click.Option) and one.name != "help_all"]
    return [one.get_help_record(context) for one in options]


def flag_table(flags):
    return table(["Flag", "Means"], [[f"`{flag}`", " ".join(text.split())] for flag, text in flags])


def help_text(command):
    """Click keeps the layout of a paragraph that opens with a backspace."""
    for paragraph in inspect.cleandoc(command.help).split("\n\n"):
        yield f"```yaml{paragraph[1:]}\n```" if paragraph.startswith("\b") else paragraph


def commands():
    found = {name: group.get_command(click.Context(group), name) for name in COMMANDS}
    uses = Counter(flag for command in found.values() for flag in flags_of(command))
    usual = {flag[0]: flag for flag in sorted(uses, key=uses.get)}  # of those with one name, the most used
    shared = sorted(flag for flag in usual.values() if uses[flag] >= SHARED_BY)
    yield "## Commands"
    yield table(["Command", "Does"], [[f"[`{name}`](#{name})", text] for name, text in COMMANDS.items()])
    yield "A flag of the type YAML takes a list or a mapping, as in `--hidden 64,64`."
    for name, command in found.items():
        flags = flags_of(command)
        yield f"### {name}"
        yield from help_text(command)
        yield f"```sh\npeerpl {name} {PAGES[name].example}\n```"
        yield flag_table([flag for flag in flags if flag not in shared])
        if also := [f"`{flag[0].split()[0]}`" for flag in flags if flag in shared]:
            yield f"It also takes the [shared flags](#shared-flags) {', '.join(also)}."
        if name == "train-rl":
            yield algorithms()
    yield "### Shared flags"
    yield flag_table(shared)


def algorithms():
    def settings(defaults):
        return ", ".join(key if value is None else f"{key} = {value}" for key, value in defaults.items())

    rows = [[f"`{name}`", settings(defaults)] for name, defaults in ALGORITHMS.items()]
    return table(["`--algo`", "Its settings, with their defaults"], rows)


def functions():
    yield "## Python functions"
    for name in sorted(peerpl.__all__):
        if inspect.isfunction(function := getattr(peerpl, name)):
            signature = inspect.signature(function)
            bare = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
            call = signature.replace(parameters=bare, return_annotation=signature.empty)
            yield f"`{name}{call}`\n\n```text\n{inspect.getdoc(function)}\n```"


def docstring_of(record):
    """Its prose, and what each key means by the `Attributes:` of its own docstring and its bases'."""
    meanings = {}
    for owner in reversed(record.__mro__[: record.__mro__.index(Record)]):
        prose, _, listed = inspect.cleandoc(owner.__doc__ or "").partition("\n\nAttributes:\n")
        for keys, text in re.findall(r"^    (\w[\w, ]*): (.*(?:\n        .*)*)", listed, re.MULTILINE):
            meanings[tuple(keys.split(", "))] = " ".join(text.split())
    return prose, meanings


def type_of(annotation, met):
    """In words. The records that it holds are added to `met`."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return type_of(parts[0], met)
    if origin is typing.Literal:
        return ", ".join(f"`{part}`" for part in parts)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(dict.fromkeys(type_of(part, met) for part in parts))
    if origin is tuple and parts[-1] is not ...:
        return f"[{', '.join(type_of(part, met) for part in parts)}]"
    if origin in (list, tuple):
        return f"[{type_of(parts[0], met)}, ...]"
    if origin is dict:
        return f"{{name: {type_of(parts[1], met)}}}"
    if annotation in (JsonValue, typing.Any):
        return "any"
    if annotation in TYPE_NAMES:
        return TYPE_NAMES[annotation]
    if issubclass(annotation, Settings):
        return "the command's settings"
    if annotation not in met:
        met.append(annotation)
    return link(annotation)


def link(record):
    return f"[{record.__name__}](#{record.__name__.lower()})"


def described(record, met, without=()):
    prose, meanings = docstring_of(record)
    fields = {field.serialization_alias or key: field for key, field in record.model_fields.items()}
    kinds = {key: type_of(field.annotation, met) for key, field in fields.items() if key not in without}
    explained = {key for keys in meanings for key in keys}
    if unknown := explained - fields.keys():
        raise ValueError(f"the docstring of {record.__name__} describes {unknown}, which it does not have")
    rows = [
        [", ".join(f"`{key}`" for key in keys), "; ".join(dict.fromkeys(map(kinds.get, keys))), text]
        for keys, text in meanings.items()
    ]
    others = "; ".join(f"`{key}`: {kind}" for key, kind in kinds.items() if key not in explained)
    yield f"### {record.__name__}"
    yield prose
    yield table(["Key", "Type", "Holds"], rows) if rows else ""
    yield f"{'Other keys' if rows else 'Keys'}: {others}." if others else ""


def schema():
    yield "## The schema"
    entries = ", ".join(f"`{key}`" for key in Meaning.model_fields)
    yield f"These entries mean what [`import`'s flags](#import) of the same names do: {entries}."
    met = []
    yield from described(Schema, met, without=Meaning.model_fields)
    for record in met:
        yield from described(record, met)


def json_keys():
    yield "## JSON"
    yield table(["Output", "Is"], [[place, link(record)] for record, place in WHERE_FOUND.items()])
    met = list(WHERE_FOUND)
    for record in met:  # which grows as they are described
        yield from described(record, met)


def reference():
    opening = [
        "# Reference",
        "`make docs` writes this page from the code. It has the [commands](#commands), the "
        "[Python functions](#python-functions), the [schema](#the-schema) and the [JSON](#json).",
    ]
    return "\n\n".join(filter(None, [*opening, *commands(), *functions(), *schema(), *json_keys()])) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
