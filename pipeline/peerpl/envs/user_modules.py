"""The modules that register a user's own environments. Only the user names them, never a file."""

import ast
import importlib
import importlib.util
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from pathlib import Path

from peerpl.errors import USER_FAULTS, PeerPLError, fault_of
from peerpl.runtime.fingerprint import fingerprint
from peerpl.runtime.inputs import sha256
from peerpl.runtime.records import given

Digests = dict[str, str]  # of each top-level module's source, by its name
_INSTALLED = {"site-packages", "dist-packages"}
_OURS = {"peerpl", "peerpl_cli"}
_loaded_with: dict[str, set[str]] = {}  # only the first import of a module shows what it loads


def _top(name: str) -> str:
    return name.partition(".")[0]


def sources_of(name: str) -> list[Path]:
    """A top-level module's file, or all of a package's: the one that registers seldom simulates."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return []
    if spec and spec.submodule_search_locations:
        found = (path for folder in spec.submodule_search_locations for path in Path(folder).rglob("*.py"))
        return sorted(filter(Path.is_file, found))
    return [Path(spec.origin)] if spec and spec.origin and spec.has_location else []


def root_of(name: str) -> Path:
    """The entry of the import path under which a loaded top-level module lies."""
    spec = given(importlib.util.find_spec(name))
    return Path(next(iter(spec.submodule_search_locations or [given(spec.origin)]))).parent


def is_local(name: str) -> bool:
    """Whether a top-level module is the user's own, as opposed to Python's, ours or an installed one."""
    if name in sys.stdlib_module_names or name in _OURS or not name.isidentifier():
        return False
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return False
    if spec is None or not (spec.submodule_search_locations or spec.has_location):
        return False
    root = root_of(name)
    if _INSTALLED & set(root.parts) or root.is_relative_to(sysconfig.get_path("stdlib")):
        return False
    records = (record.read_bytes() for record in root.glob("*.dist-info/RECORD"))  # of pip install --target
    return not any(re.search(rf"^{name}(/|\.py,)".encode(), record, re.MULTILINE) for record in records)


def _named_in(path: Path) -> Iterator[str]:
    """The modules that a file may load later: inside a function, or as an entry point `module:Class`."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError, RecursionError):  # compiled, or broken and so never loaded
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
        elif isinstance(node, ast.Constant) and re.fullmatch(r"[\w.]+:[\w.]+", str(node.value)):
            yield str(node.value).partition(":")[0]
        elif isinstance(node, ast.Call) and "import" in ast.unparse(node.func):
            yield from (str(one.value) for one in node.args[:1] if isinstance(one, ast.Constant))


def _import(name: str) -> None:
    if name.endswith(".py") or "/" in name:
        raise PeerPLError(f"--import takes a module's name, such as {Path(name).stem}, not the path {name}")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    before = set(sys.modules)
    try:
        with redirect_stdout(sys.stderr):
            importlib.import_module(name)
    except USER_FAULTS as error:
        raise PeerPLError(f"cannot import {name}: {fault_of(error)}") from error
    _loaded_with.setdefault(_top(name), set()).update(map(_top, sys.modules.keys() - before))


def digest_of(name: str) -> str:
    return fingerprint([sha256(path) for path in sources_of(name)])


def import_modules(names: Iterable[str]) -> Digests:
    """Import from the usual path or the current folder. Digests them, and the local ones that they load."""
    found: set[str] = set()
    for name in names:
        _import(name)
        found.add(_top(name))
    pending, seen = list(found), set(found)
    while pending:
        name = pending.pop()
        named = (_top(one) for path in sources_of(name) for one in _named_in(path)) if is_local(name) else ()
        new = {*_loaded_with.get(name, ()), *named} - seen
        seen |= new
        pending += (local := list(filter(is_local, new)))
        found.update(local)
    return {name: digest_of(name) for name in sorted(found)}


def first_difference(expected: Digests) -> str | None:
    """The name of a module whose source is not as expected, if there is one."""
    return next((name for name, digest in expected.items() if digest_of(name) != digest), None)
