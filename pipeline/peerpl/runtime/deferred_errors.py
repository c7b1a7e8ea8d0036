"""A file for HDF5 to write to, as it can crash the process when it meets a failed write."""

import io


class DeferredErrors(io.FileIO):
    """It keeps the first error for `raise_error` and for the end of its block, and drops later writes."""

    error: OSError | None = None

    def write(self, data: bytes, /) -> int:  # type: ignore[override]
        view = memoryview(data).cast("B")
        try:
            written = 0
            while self.error is None and written < len(view):
                written += super().write(view[written:])
        except OSError as error:
            self.error = error
        return len(view)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0

    def raise_error(self) -> None:
        if self.error:
            raise self.error

    def __exit__(self, *_: object) -> None:
        self.close()
        self.raise_error()  # also in place of whatever HDF5 made of the writes that were dropped
