"""Keeping a benchmark's figures, from which `make tables` writes docs/benchmarks.md."""

import argparse
import json
import re
from pathlib import Path

from peerpl.runtime.files import write_json
from peerpl.runtime.hardware import available_cores


def add_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, help="Also write the figures to this JSON file.")


def record(out: Path | None, figures: dict[str, object]) -> None:
    if out:
        (processor, *_) = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or ["unknown"]
        machine = {"processor": processor, "cores": available_cores()}
        rounded = json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.6g}"))
        write_json(out, machine | rounded)
