"""The package's version. Its last part is a digest of the source, so any change to the code changes it."""

import hashlib
from pathlib import Path


def _digest() -> str:
    sources = sorted(path for kind in ("py", "html") for path in Path(__file__).parent.rglob(f"*.{kind}"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


__version__ = f"0.3.0+g{_digest():.10}"
