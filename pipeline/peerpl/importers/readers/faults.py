"""Naming the source in whatever goes wrong while it is read."""

import csv
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from peerpl.demos.layout import LayoutError
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError, WriteError
from peerpl.runtime.records import explain

# How the libraries that read other people's files say that one is not what it seemed.
_DAMAGE = (
    OSError, EOFError, ValueError, TypeError, LookupError, AttributeError, RuntimeError, OverflowError,
    SyntaxError, zipfile.BadZipFile, zlib.error, csv.Error,
)  # fmt: skip


class RefusedError(PeerPLError):
    """A source that cannot be imported, for the `cause` that follows its name."""

    def __init__(self, name: str, cause: object) -> None:
        super().__init__(f"cannot import {name}: {cause}")
        self.cause = str(PeerPLError(str(cause)))


@contextmanager
def reading(name: str, check_unchanged: Callable[[], None], file: str = "") -> Iterator[None]:
    """`file` is the one among several that is being read."""

    def failure(cause: object) -> RefusedError:
        check_unchanged()  # a file that is being written looks damaged
        return RefusedError(name if file in str(cause) else f"{file} of {name}", cause)

    try:
        yield
    except (RefusedError, WriteError):
        raise
    except (PeerPLError, LayoutError) as error:
        raise failure(error) from error
    except ValidationError as error:
        raise failure(explain(error, EnvSpec)) from error
    except MemoryError:
        raise failure("one of its episodes does not fit in memory") from None
    except _DAMAGE as error:
        raise failure(
            f"it is damaged, or not laid out as its format is ({type(error).__name__}: {error})"
        ) from error
