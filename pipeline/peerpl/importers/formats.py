"""Telling the formats apart by their content. A new format is a module, and a line here.

Readers are imported when they are needed, as Arrow and CleverCSV are slow to load.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import h5py

from peerpl.errors import PeerPLError
from peerpl.importers.aloha import is_aloha, read_aloha
from peerpl.importers.blocks import Block
from peerpl.importers.csv_table import CsvReader
from peerpl.importers.d3rlpy import is_d3rlpy, read_d3rlpy
from peerpl.importers.files import is_lerobot, is_zarr, short_names
from peerpl.importers.hdf5 import open_file, open_hdf5
from peerpl.importers.hdf5_tables import read_hdf5_table
from peerpl.importers.joining import joined, labelled
from peerpl.importers.json_table import read_json
from peerpl.importers.maniskill import is_maniskill, read_maniskill
from peerpl.importers.npz import read_npy_files, read_npz
from peerpl.importers.robomimic import is_robomimic, read_robomimic
from peerpl.importers.source import Context, Source
from peerpl.importers.tables import Tables
from peerpl.importers.text import lines_of
from peerpl.importers.zarr_buffer import read_zarr, zarr_root
from peerpl.runtime.formats import foreign_kind, kind_of, zip_members
from peerpl.runtime.inputs import check_input
from peerpl.runtime.own_files import DEMOS_FORMAT

Found = Source | Iterable[Block]  # whole episodes, or a table

_NPY = b"\x93NUMPY"
_ADVICE = {
    "a pickle": ". If you trust it, load it in Python and pass its episodes to peerpl.import_demos",
    "a zip archive": ", perhaps a damaged one, with no NumPy arrays. Unpack it, or save a spreadsheet as CSV",
}


def _head(path: Path) -> bytes:
    check_input(path)
    with path.open("rb") as file:
        return file.read(512)


def _read_dataset(folder: Path, context: Context) -> Source:
    if is_zarr(folder):
        return read_zarr(folder, [], context)
    if is_lerobot(folder):
        from peerpl.importers.lerobot import read_lerobot

        return read_lerobot(folder, context)
    from peerpl.importers.imitation import read_imitation
    from peerpl.importers.minari import data_folder, read_minari

    return read_minari(folder, context) if data_folder(folder) else read_imitation(folder, context)


def _read_hdf5(path: Path, context: Context, held: ExitStack, lasting: bool) -> Found:
    file = held.enter_context(open_file(path))
    if DEMOS_FORMAT in str(file.attrs.get("format")):
        raise PeerPLError("it is already a demonstration file of PeerPL's")
    if is_aloha(file):
        return read_aloha(file, context)
    readers = [(is_robomimic, read_robomimic), (is_maniskill, read_maniskill), (is_d3rlpy, read_d3rlpy)]
    if "episode_0" in file or "episode_1" in file or path.stem == "main_data":
        from peerpl.importers.minari import is_minari_hdf5, read_minari_hdf5

        readers.insert(0, (is_minari_hdf5, read_minari_hdf5))
    for matches, read in readers:
        if matches(file):
            return read(open_hdf5(path, context), context)
    return read_hdf5_table(file, context, lasting)


def _read_text(path: Path, context: Context, held: ExitStack, csv: CsvReader) -> Found:
    lines = held.enter_context(closing(lines_of(path, context.config.encoding)))
    blank = []
    for line in lines:
        blank.append(line)
        if line.strip() or len(blank) > 100:
            break
    start, whole = "".join(blank).strip(), itertools.chain(blank, lines)
    is_json = start in ("[", "[[") or start.lstrip("[ ").startswith("{")
    return read_json(whole, context) if is_json else csv.blocks(whole)


def _read_file(
    path: Path, head: bytes, context: Context, held: ExitStack, lasting: bool, csv: CsvReader
) -> Found:
    if head.startswith((b"PAR1", b"ARROW1")):
        from peerpl.importers.arrow_table import read_arrow_file, read_parquet

        return read_parquet(path, context) if head.startswith(b"PAR1") else read_arrow_file(path, context)
    members = zip_members(path) if head.startswith(b"PK") else []
    if zarr_root(members) is not None:
        return read_zarr(path, members, context)
    if any(name.endswith(".npy") for name in members):
        return read_npz(path, context, held, lasting)
    if head.startswith(b"\x89HDF") or (b"\0" in head and h5py.is_hdf5(path)):
        return _read_hdf5(path, context, held, lasting)
    if b"\0" in head[:8] and kind_of(path) == "checkpoint":
        raise PeerPLError("it is a policy checkpoint; 'peerpl record' makes demonstrations from one")
    if head.startswith((b"PK\x03", b"\x80", b"version ")) and (found := foreign_kind(path)):
        raise PeerPLError(f"it is {found}{_ADVICE.get(found.partition(',')[0], '')}")
    return _read_text(path, context, held, csv)


def _found_in(logs: Sequence[Path], context: Context) -> Iterator[tuple[str, Found]]:
    """What each log holds, under its name if there are several. Each is closed before the next."""
    csv, lasting = CsvReader(context), len(logs) == 1
    arrays: dict[str, Path] = {}
    for log, name in zip(logs, short_names(logs), strict=True):
        context.file, context.folder = name, log.parent
        with ExitStack() as held:
            if log.is_dir():
                yield name, _read_dataset(log, context)
            elif (head := _head(log)).startswith(_NPY):
                arrays[name.removesuffix(log.suffix)] = log
            else:
                yield (
                    name,
                    _read_file(log, head, context, context.resources if lasting else held, lasting, csv),
                )
    context.file = ""
    if len(arrays) == 1:
        raise PeerPLError(
            "it has one NumPy array. Give a file for each key, or save them all with numpy.savez"
        )
    if arrays:
        yield "", read_npy_files(arrays, context, lasting=len(arrays) == len(logs))


def open_sources(logs: Sequence[Path], context: Context) -> Source:
    tables, sources = Tables(context), []
    for name, found in _found_in(logs, context):
        if isinstance(found, Source):
            sources.append(labelled(found, name) if name else found)
            continue
        for block in found:
            block.file = block.file or name
            tables.add(block)
    return joined([*sources, *tables.sources()])
