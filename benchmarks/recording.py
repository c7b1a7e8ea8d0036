"""Keeping a benchmark's figures, from which `make tables` writes docs/benchmarks.md."""

import argparse
import json
import os
import re
from pathlib import Path


def add_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, help="Also write the figures to this JSON file.")


def record(out: Path | None, figures: dict[str, object]) -> None:
    if out:
        (processor, *_) = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or ["unknown"]
        machine = {"processor": processor, "cores": len(os.sched_getaffinity(0))}
        rounded = json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.6g}"))
        out.write_text(json.dumps(machine | rounded, indent=1) + "\n")
