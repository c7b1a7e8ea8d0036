"""Running `peerpl` as a process of its own."""

import subprocess
import sys
import time
from contextlib import contextmanager

PEERPL = [sys.executable, "-m", "peerpl_cli"]


def run(*command, **options):
    """The standard output of a command that must succeed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def started(*arguments, **options):
    command = [*PEERPL, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process):
    """Poll while `process` lives. The deadline only keeps a broken test from hanging."""
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.stderr and process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.005)
