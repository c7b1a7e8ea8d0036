"""Telling the formats apart by their content. A new format is a module, and a line here.

The readers whose libraries are slow to load are imported when they are needed.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import h5py

from peerpl.errors import PeerPLError
from peerpl.importers.columns.text import Text
from peerpl.importers.datasets.aloha import is_aloha, read_aloha
from peerpl.importers.datasets.d3rlpy import is_d3rlpy, read_d3rlpy
from peerpl.importers.datasets.folders import is_lerobot, is_zarr, minari_data
from peerpl.importers.datasets.maniskill import is_maniskill, read_maniskill
from peerpl.importers.datasets.robomimic import is_robomimic, read_robomimic
from peerpl.importers.datasets.zarr import read_zarr, zarr_root
from peerpl.importers.draft import Draft
from peerpl.importers.readers.arrow import read_arrow_file, read_arrow_stream, read_parquet
from peerpl.importers.readers.blocks import Block
from peerpl.importers.readers.csv import CsvReader
from peerpl.importers.readers.files import short_names
from peerpl.importers.readers.hdf5 import open_file, open_hdf5
from peerpl.importers.readers.hdf5_tables import read_hdf5_table
from peerpl.importers.readers.json import read_json
from peerpl.importers.readers.numpy import read_npy_files, read_npz
from peerpl.importers.readers.text import lines_of, open_text
from peerpl.importers.source import Source, joined, labelled
from peerpl.importers.table_source import Tables
from peerpl.runtime.formats import foreign_kind, kind_of, zip_members
from peerpl.runtime.inputs import check_input

Found = Source | Iterable[Block]  # whole episodes, or a table

_ARROW = {b"PAR1": read_parquet, b"ARROW1": read_arrow_file, b"\xff\xff\xff\xff": read_arrow_stream}
_NPY = b"\x93NUMPY"
_ADVICE = {
    "a pickle": ". If you trust it, load it in Python and pass its episodes to peerpl.import_demos",
    "a zip archive": ", perhaps a damaged one, with no NumPy arrays. Unpack it, or save it as xlsx or CSV",
}


def _head(path: Path) -> bytes:
    check_input(path)
    with path.open("rb") as file:
        return file.read(512)


def _read_dataset(folder: Path, draft: Draft) -> Source:
    if is_zarr(folder):
        return read_zarr(folder, [], draft)
    if is_lerobot(folder):
        from peerpl.importers.datasets.lerobot.dataset import read_lerobot

        return read_lerobot(folder, draft)
    from peerpl.importers.datasets.imitation import read_imitation
    from peerpl.importers.datasets.minari import read_minari

    return read_minari(folder, draft) if minari_data(folder) else read_imitation(folder, draft)


def _read_hdf5(path: Path, draft: Draft, held: ExitStack, lasting: bool) -> Found:
    file = held.enter_context(open_file(path))
    if is_aloha(file):
        return read_aloha(file, draft)
    readers = [(is_robomimic, read_robomimic), (is_maniskill, read_maniskill), (is_d3rlpy, read_d3rlpy)]
    if "episode_0" in file or "episode_1" in file or path.stem == "main_data":
        from peerpl.importers.datasets.minari import is_minari_hdf5, read_minari_hdf5

        readers.insert(0, (is_minari_hdf5, read_minari_hdf5))
    for matches, read in readers:
        if matches(file):
            return read(open_hdf5(path, draft), draft)
    return read_hdf5_table(file, draft, lasting)


def _read_text(path: Path, draft: Draft, held: ExitStack, csv: CsvReader) -> Found:
    stream, head = held.enter_context(open_text(path, draft)), []
    for line in lines_of(stream):
        head.append(line)
        if line.strip() or len(head) > 100:
            break
    start = "".join(head).strip()
    if start in ("[", "[[") or start.lstrip("[ ").startswith("{"):
        return read_json(itertools.chain(head, lines_of(stream)), draft)
    return csv.blocks(head, stream)


def _read_file(
    path: Path, head: bytes, draft: Draft, held: ExitStack, lasting: bool, csv: CsvReader
) -> Found:
    for magic, read in _ARROW.items():
        if head.startswith(magic):
            return read(path, draft)
    members = zip_members(path) if head.startswith(b"PK") else []
    if "xl/workbook.xml" in members:
        from peerpl.importers.readers.xlsx import read_xlsx

        return read_xlsx(path, draft)
    if zarr_root(members) is not None:
        return read_zarr(path, members, draft)
    if any(name.endswith(".npy") for name in members):
        return read_npz(path, draft, held, lasting)
    if head.startswith(b"\x89HDF") or (b"\0" in head and h5py.is_hdf5(path)):
        return _read_hdf5(path, draft, held, lasting)
    if b"\0" in head[:8] and kind_of(path) == "checkpoint":
        raise PeerPLError("it is a policy checkpoint; 'peerpl record' makes demonstrations from one")
    if head.startswith((b"PK\x03", b"\x80", b"version ")) and (found := foreign_kind(path)):
        raise PeerPLError(f"it is {found}{_ADVICE.get(found.partition(',')[0], '')}")
    return _read_text(path, draft, held, csv)


def _with_partitions(block: Block, log: Path) -> Block:
    """Folders such as episode=3 hold a column that the files in them lack."""
    pairs = (part.split("=") for part in log.parts[:-1] if part.count("=") == 1)
    values = {unquote(key): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs}
    if block.numbers is not None and values:
        columns = {key: Text.of([value] * len(block.numbers)) for key, value in values.items()}
        block.columns = {**columns, **block.columns}
    return block


def open_sources(
    logs: Sequence[Path], draft: Draft, reading: Callable[[str], AbstractContextManager[None]]
) -> Source:
    """`reading` names a file in its faults. Each is closed before the next, unless it is the only one."""
    tables, csv, lasting = Tables(draft), CsvReader(draft), len(logs) == 1
    sources, arrays = [], {}
    for log, name in zip(logs, short_names(logs), strict=True):
        with reading(name), ExitStack() as held:
            if log.is_dir():
                found: Found = _read_dataset(log, draft)
            elif (head := _head(log)).startswith(_NPY):
                arrays[name.removesuffix(log.suffix)], found = log, ()
            else:
                found = _read_file(log, head, draft, held, lasting, csv)
            if isinstance(found, Source):
                sources.append(labelled(found, name) if name else found)
            else:
                for block in found:
                    tables.add(_with_partitions(replace(block, file=name, folder=log.parent), log))
            if lasting:
                draft.resources.push(held.pop_all())
    if len(arrays) == 1:
        raise PeerPLError(
            "it has one NumPy array. Give a file for each key, or save them all with numpy.savez"
        )
    for block in read_npy_files(arrays, draft, lasting=len(arrays) == len(logs)) if arrays else ():
        tables.add(replace(block, folder=logs[-1].parent))
    return joined([*sources, *tables.sources()])
