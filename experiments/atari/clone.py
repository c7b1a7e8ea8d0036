"""One game's clones, at each of its values of xi. With `sqil` after the game, its SQIL runs instead."""

import os
import sys
from pathlib import Path

import peerpl
from peerpl.config.yaml_files import read_settings

params, game, is_sqil = read_settings(Path("params.yaml")), sys.argv[1], sys.argv[2:] == ["sqil"]
config = peerpl.StudyConfig(
    stage="train-bc",
    input=f"out/{game}/demos.h5",
    settings=params["sqil" if is_sqil else "clone"],
    grid={"seed": params["seeds"], **({} if is_sqil else {"xi": params["games"][game]["xis"]})},
    evaluate=params["evaluate"],
)
address = os.environ.get("PEERPL_RAY_ADDRESS") or None
runtime = peerpl.Runtime(device=os.environ.get("DEVICE", "auto"))
index = peerpl.study(
    f"out/{game}/{'sqil' if is_sqil else 'clones'}",
    config,
    workers=None if address else 1,
    ray_address=address,
    runtime=runtime,
)
sys.exit(f"{len(index.failed)} runs failed: {index.failed[0].error}" if index.failed else 0)
