"""A fresh git repository holding this project's files."""

import shutil

from builders import REPO
from processes import run

PARTS = ["pipeline", "cli", ".dvc/plots", "data/README.md", ".dvc/config", ".dvc/.gitignore", ".dvcignore"]
PARTS += [".gitignore", "dvc.yaml", "params.yaml", "pyproject.toml", "README.md", "LICENSE", "serving"]


def fresh_checkout(folder):
    for part in PARTS:
        (folder / part).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (REPO / part).is_dir() else shutil.copy)(REPO / part, folder / part)
    for line in (
        "init",
        "config user.name Test",
        "config user.email test@example.invalid",
        "add .",
        "commit -m start",
    ):
        run("git", "-c", "commit.gpgsign=false", *line.split(), cwd=folder)
    return folder
