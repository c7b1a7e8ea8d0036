"""What `make bench` measured."""

import json
from operator import truediv
from statistics import median

from result_tables.common import REPO, shown, table

SOURCES = {
    "flat.npz": "npz",
    "flat.csv": "CSV",
    "shuffled.csv": "CSV, with its rows shuffled",
    "decisions.csv": "CSV, of separate decisions",
    "files": "A folder of CSV files, with 100 steps in each",
    "wide.csv": "A CSV file of 32 rows, with as many observed numbers as the others have steps",
}
CAMERAS = {
    "lerobot-video": "LeRobot, H.264",
    "lerobot-images": "LeRobot, JPEG in Parquet",
    "buffer.zarr": "zarr",
    "aloha.hdf5": "ALOHA",
    "paths": "A table of JPEG paths",
}


def read(name):
    return json.loads((REPO / "benchmarks" / f"{name}.json").read_text())


def ratio(row, spec):
    ratios = list(map(truediv, row["ours"], row["theirs"]))
    return f"{median(ratios):{spec}}x ({min(ratios):{spec}} to {max(ratios):{spec}})"


def imports(labels, unit):
    found, rows = read("importing"), []
    for name, label in labels.items():
        small, large = sizes = found["seconds_and_megabytes"][name]
        cells = ["{:.1f} s, {:.0f} MB".format(*one) for one in sizes]
        rows.append([label, *cells, *(f"{growth:.1f}x" for growth in map(truediv, large, small))])
    head = [f"{size:,} {unit}" for size in found[unit]]
    return table(["Source", *head, "Time grows", "Memory grows"], rows)


@shown
def import_speed():
    return imports(SOURCES, "steps")


@shown
def camera_import_speed():
    return imports(CAMERAS, "frames")


@shown
def workers():
    found = read("workers")
    one, two = found["seconds"].values()
    return (
        f"{found['runs']} clones take {one:.0f} s on one worker, and two are {one / two:.1f} times as fast."
    )


@shown
def serving():
    found = read("serving")
    policies = found["policies"].values()

    def spans(key, scale, spec, unit):
        sides = zip(*(one[key] for one in policies), strict=True)
        return [f"{scale * min(own):{spec}} to {scale * max(own):{spec}} {unit}" for own in sides]

    packages = f"{len(found['packages'])}, in {found['megabytes']:.0f} MB"
    rows = [
        ["Packages installed, with itself", packages, "All of PeerPL's"],
        ["Importing and loading, in a new process", *spans("cold", 1, ".2f", "s")],
        ["Loading a further policy", *spans("warm", 1000, ".0f", "ms")],
    ]
    gap = max(one["gap"] for one in policies)
    return (
        f"{table(['', '`peerpl_serve.load`', '`peerpl.load_policy`'], rows)}\n\n"
        f"Over {len(policies)} policies, the two sides' actions differed by at most {gap:.0e}."
    )


@shown
def training_speed():
    found = read("run")

    def line(work, against, row, form, spec):
        ours, theirs = (form.format(median(row[side])) for side in ("ours", "theirs"))
        return [work, against, ours, theirs, ratio(row, spec)]

    rows = [line(row["work"], row["against"], row, "{:,.0f}", ".1f") for row in found["speeds"]]
    rows += [
        line(
            f"An iteration of co-training (PeerCT), {task}", "Two independent agents", row, "{:.2f} s", ".2f"
        )
        for task, row in found["exchanges"].items()
    ]
    return (
        "{}\n\nPlayed greedily on CartPole, the sweep's BC clones score {:.0f}, and imitation's {:.0f}.\n"
        "At its peak, `train-bc` holds {:.2f} GB with 100,000 steps of Pong, and {:.2f} GB with a million."
    ).format(
        table(["Work", "Against", "PeerPL", "The other", "Ratio"], rows, 2),
        *found["sweep_returns"],
        *(peak / 1e9 for peak in found["peak_bytes"]),
    )
