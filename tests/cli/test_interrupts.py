"""Ctrl-C and SIGTERM during an import, which is mostly HDF5 calling back into Python."""

import os
import signal
import sys
import time
import warnings

import numpy as np
import pytest

import peerpl
from builders import QUIET
from peerpl.demos import writer
from peerpl_cli.main import main

ROWS = np.arange(400_000)
TABLE = {"observations": ROWS[:, None] * 0.5, "actions": ROWS % 2, "done": ROWS % 5 == 4}


def forked(*arguments):
    """The real entry point in a process of its own, without the seconds that imports take."""
    reader, pipe = os.pipe()
    with warnings.catch_warnings(action="ignore"):
        pid = os.fork()
    if not pid:
        try:
            sys.argv = ["peerpl", *map(str, arguments)]
            sys.modules["peerpl_cli.group"].run = lambda *given, run=sys.modules["peerpl_cli.group"].run: (
                os.write(pipe, b"!"),
                run(*given),
            )
            main()
        finally:
            os._exit(99)
    os.read(reader, 1)
    os.close(reader)
    os.close(pipe)
    return pid


@pytest.mark.slow
def test_fifty_interrupts_at_random_moments_leave_nothing(tmp_path, cli):
    np.savez(source := tmp_path / "log.npz", **TABLE)
    assert cli("import --help").status == 0
    peerpl.import_demos(
        {name: column[:9] for name, column in TABLE.items()}, tmp_path / "warm", runtime=QUIET
    )
    (tmp_path / "warm").unlink()
    rng = np.random.default_rng(0)
    for how in [signal.SIGINT] * 50 + [signal.SIGTERM] * 3:
        pid = forked("import", source, "--out", tmp_path / "new/demos.h5", "--quiet")
        time.sleep(rng.uniform(0, 0.2))
        os.kill(pid, how)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 128 + how
        assert list(tmp_path.iterdir()) == [source]


def test_in_a_users_program_an_interrupt_waits_until_hdf5_returns(tmp_path, monkeypatch):
    write, calls = writer.DeferredErrors.write, []

    def interrupted(file, data):
        if not calls:
            signal.raise_signal(signal.SIGINT)
        calls.append(write(file, data))
        return calls[-1]

    monkeypatch.setattr(writer.DeferredErrors, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        peerpl.import_demos(
            {name: column[:99] for name, column in TABLE.items()}, tmp_path / "d", runtime=QUIET
        )
    assert calls
    assert not list(tmp_path.iterdir())
