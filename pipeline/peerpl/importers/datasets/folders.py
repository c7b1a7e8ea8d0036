"""Which library's dataset a folder is, by the names of its files."""

from pathlib import Path

MINARI_HDF5 = "main_data.hdf5"


def is_zarr(folder: Path) -> bool:
    return folder.suffix == ".zarr" or (folder / "meta" / "episode_ends").is_dir()


def is_lerobot(folder: Path) -> bool:
    return (folder / "meta" / "info.json").is_file() or (folder / "meta_data" / "info.json").is_file()


def is_imitation(folder: Path) -> bool:
    return (folder / "state.json").is_file()


def minari_episodes(folder: Path) -> list[Path]:
    found = {path.parent for path in folder.glob("*/part-*") if path.parent.name.isdecimal()}
    return sorted(found, key=lambda path: int(path.name))


def minari_data(folder: Path) -> Path | None:
    """Where the dataset's files lie, given the dataset's folder or that one."""
    for data in (folder / "data", folder):
        if (data / MINARI_HDF5).is_file() or ((data / "metadata.json").is_file() and minari_episodes(data)):
            return data
    return None


def is_dataset(folder: Path) -> bool:
    """Whether the folder is one library's dataset, and not a collection of logs."""
    return is_zarr(folder) or is_lerobot(folder) or is_imitation(folder) or bool(minari_data(folder))
