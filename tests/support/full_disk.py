"""A full disk, without filling one."""

import resource
from contextlib import contextmanager


@contextmanager
def files_up_to(size):
    """A write past `size` bytes fails. Python ignores the signal that comes with it."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
