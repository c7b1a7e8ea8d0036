"""Write the manual's result tables from the committed metrics.

What the function NAME in `result_tables` returns goes between the lines `<!-- NAME -->` and `<!-- /NAME -->`.
"""

import re

from result_tables import REPO, TABLES

PAGES = [REPO / "README.md", REPO / "docs/results.md", REPO / "docs/benchmarks.md"]
MARKED = re.compile(r"^(<!-- (\w+) -->)$.*?^(<!-- /\2 -->)$", re.MULTILINE | re.DOTALL)


def filled(text):
    return MARKED.sub(lambda found: f"{found[1]}\n\n{TABLES[found[2]]()}\n\n{found[3]}", text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page.read_text()))
