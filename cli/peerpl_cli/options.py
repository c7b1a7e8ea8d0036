"""Flags made from a config's fields, and configs made from flags and a YAML file."""

import re
import typing
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar

import click
from pydantic.fields import FieldInfo

from peerpl.config.yaml_files import parse_yaml, read_settings
from peerpl.errors import PeerPLError
from peerpl.runtime.outputs import check_distinct
from peerpl.runtime.records import Settings, normalise_keys
from peerpl.runtime.settings import Runtime

F = TypeVar("F", bound=Callable[..., Any])
S = TypeVar("S", bound=Settings)

_FLAGS_ONLY = {"force", "trust_pickle"}  # which waive a safeguard, and so are the user's alone to give
PATH = click.Path(path_type=Path, readable=False)  # the stages check paths, with better messages


class OutputFile(click.ParamType):  # type: ignore[type-arg]
    name = "file"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        if str(value).endswith("/"):  # which Path would drop
            self.fail(f"{value} names a folder; give a file name", param, ctx)
        return Path(value)


FILE = OutputFile()

section_option = click.option("--section", metavar="KEY", help="Read only this dotted key of the YAML file.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
vecnormalize_option = click.option(
    "--vecnormalize",
    metavar="FILE",
    help="An SB3 model's VecNormalize file, or none. By default, the one beside it.",
)
log_option = click.option("--log", type=FILE, help="Also write the learning curves to this CSV file.")
workers_option = click.option(
    "--workers", type=int, help="Runs at once. By default, one for each --threads cores, or two for each GPU."
)
ray_option = click.option(
    "--ray-address",
    metavar="ADDRESS",
    envvar="PEERPL_RAY_ADDRESS",
    help="Run on the Ray cluster at HOST:PORT (or auto), not locally; also PEERPL_RAY_ADDRESS.",
)


class Structured(click.ParamType):  # type: ignore[type-arg]
    """YAML or JSON of the form `example`. The outer brackets or braces may be left out."""

    name = "yaml"

    def __init__(self, example: str) -> None:
        self._example = example

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        text = "" if value == "none" else str(value).strip()
        if not text.startswith(("{", "[")):
            if "=" in text.partition(":")[0] or ";" in text:
                self.fail(f"write it as in '{self._example}'", param, ctx)
            text = f"{{{text}}}" if ":" in text else f"[{text}]"
        return parse_yaml(text, param.opts[0] if param else "the value")


MAPPING = Structured("{name: 1, other: false}")
KEYS = object()  # the kind of a flag that may be repeated, and may hold a list each time


def _parts(annotation: Any) -> Iterator[Any]:
    """An annotation and everything in it, outermost first."""
    yield annotation
    for argument in typing.get_args(annotation):
        yield from _parts(argument)


def _click_type(field: FieldInfo) -> Any:
    parts = list(_parts(field.annotation))
    takes_lists = any(typing.get_origin(part) is tuple for part in parts)
    for part in parts:
        if typing.get_origin(part) is Literal and not takes_lists:
            return click.Choice(typing.get_args(part))
        if typing.get_origin(part) is dict:
            return MAPPING
        if typing.get_origin(part) is tuple:
            nested = typing.get_origin(typing.get_args(part)[0]) is tuple
            return Structured("[[0.9,0.1],[0.2,0.8]]" if nested else "1,2")
        if part in (bool, int, float, str):
            return part
    raise TypeError(f"no flag can be made for {field.annotation}")


def _help(field: FieldInfo) -> str:
    def show(value: Any) -> str:
        if value is True:
            return "on"
        return (",".join(map(str, value)) or "none") if isinstance(value, list | tuple) else str(value)

    if isinstance(kinds := field.json_schema_extra, dict):
        return f"{field.description}  [default: {show(kinds['vector'])}; images: {show(kinds['image'])}]"
    if field.is_required():
        return f"{field.description}  [required]"
    plain = field.default is None or field.default is False or isinstance(field.default, dict)
    return str(field.description) + ("" if plain else f"  [default: {show(field.default)}]")


def _keys(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str] | None:
    """A comma within an expression's parentheses or quotes parts nothing."""
    keys: list[str] = []
    for listed in given:
        is_open = False
        for part in listed.split(","):
            keys.append(f"{keys.pop()},{part}" if is_open else part)
            bare = re.sub(r"""(['"]).*?\1""", "", keys[-1])
            is_open = bare.count("(") > bare.count(")") or "'" in bare or '"' in bare
    return [key.strip() for key in keys] or None


def _field_option(name: str, field: FieldInfo, kind: Any = None) -> Callable[[F], F]:
    flag, kind = name.replace("_", "-"), kind or _click_type(field)
    if kind is KEYS:
        return click.option(
            f"--{flag}", name, metavar="KEY", multiple=True, callback=_keys, help=field.description
        )
    if kind is bool:
        return click.option(f"--{flag}/--no-{flag}", name, default=None, help=_help(field))
    return click.option(f"--{flag}", name, type=kind, default=None, help=_help(field))


def _apply(function: F, options: list[Callable[[F], F]]) -> F:
    for option in reversed(options):
        function = option(function)
    return function


quiet_option = click.option(
    "--quiet/--no-quiet", default=None, help=Runtime.model_fields["quiet"].description
)
force_option = click.option(
    "--force", is_flag=True, default=None, help=Runtime.model_fields["force"].description
)
import_option = click.option(
    "--import",
    "imports",
    metavar="MODULE",
    multiple=True,
    help="Import the module that registers your own environment. Repeatable; also PEERPL_IMPORT.",
)


def runtime_options(*names: str) -> Callable[[F], F]:
    """Flags for --device, --threads, the other named fields of `Runtime`, --quiet, --force and --import."""
    options: list[Callable[[F], F]] = [
        _field_option(name, Runtime.model_fields[name]) for name in ("device", "threads", *names)
    ]
    return lambda function: _apply(function, [*options, quiet_option, force_option, import_option])


def config_options(model: type[Settings], **types: Any) -> Callable[[F], F]:
    """A flag for each of the model's fields, its own before those that it inherits, and --config."""
    own = list(model.__annotations__)
    names = own + [name for name in model.model_fields if name not in own]
    options: list[Callable[[F], F]] = [
        _field_option(name, model.model_fields[name], types.get(name)) for name in names
    ]
    options.append(click.option("--config", type=PATH, help="Read settings from YAML. Flags win over it."))
    options.append(section_option)
    return lambda function: _apply(function, options)


def listed_sources(config: Path, section: str | None) -> list[Path]:
    """The paths under the key `sources` of a YAML file, which are relative to that file."""
    listed = read_settings(config, section).get("sources") or []
    listed = [listed] if isinstance(listed, str) else listed
    if not isinstance(listed, list) or not all(isinstance(one, str) and one for one in listed):
        raise PeerPLError(f"'sources' in {config} should be a list of paths")
    return [config.parent / one for one in listed]


def build(
    model: type[S], flags: dict[str, Any], outputs: Iterable[Path | None], read_apart: Iterable[str] = ()
) -> tuple[S, Runtime]:
    """The config and the runtime that a command's flags and its YAML file describe, less some of its keys."""
    values = {name: value for name, value in flags.items() if value is not None}
    path, section = values.pop("config", None), values.pop("section", None)
    if section and not path:
        raise PeerPLError("--section needs --config")
    if path:
        check_distinct(outputs, [path])
        from_file = normalise_keys(read_settings(path, section))
        from_file = {key: value for key, value in from_file.items() if key not in read_apart}
        if "imports" in from_file:
            raise PeerPLError(f"{path} cannot name modules to import; use --import or PEERPL_IMPORT")
        known = {*model.model_fields, *Runtime.model_fields} - _FLAGS_ONLY
        for option in click.get_current_context().command.params:
            name = option.opts[0].removeprefix("--").replace("-", "_")
            if isinstance(option, click.Option) and name in from_file and name not in known:
                raise PeerPLError(f"{path} cannot set '{name}'; give {option.opts[0]} on the command line")
        if not section and (
            parts := [k for k, v in from_file.items() if isinstance(v, dict) and k not in known]
        ):
            raise PeerPLError(
                f"unknown key '{parts[0]}' in {path}; to read just one part of it, add --section"
            )
        if barred := sorted(_FLAGS_ONLY & from_file.keys()):  # which this command has no flag for
            raise PeerPLError(f"{path} cannot set '{barred[0]}'")
        values = {**from_file, **values}
    runtime = {name: values.pop(name) for name in Runtime.model_fields if name in values}
    return model(**values), Runtime(**runtime)
