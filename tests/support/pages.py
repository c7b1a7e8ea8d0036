"""The manual's pages, and their fenced blocks."""

import re
import shlex

from builders import REPO

PAGES = [
    *(REPO / name for name in ("README.md", "CHANGELOG.md", "experiments/README.md")),
    *sorted((REPO / "docs").rglob("*.md")),
]


def fenced(page):
    """Each block's language and text."""
    return re.findall(r"^```(\w+)\n(.*?)^```", (REPO / page).read_text(), re.DOTALL | re.MULTILINE)


def blocks(page, *languages):
    return [text for language, text in fenced(page) if language in languages]


def commands(*texts):
    return [shlex.split(line, comments=True) for line in "".join(texts).replace("\\\n", "").splitlines()]
