"""The package's version. Its last part is a digest of the source, so any change to the code changes it."""

import hashlib
from pathlib import Path

import peerpl_serve


def _digest() -> str:
    packages = [Path(one).parent for one in (__file__, peerpl_serve.__file__)]
    sources = [path for one in packages for kind in ("py", "html") for path in sorted(one.rglob(f"*.{kind}"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


__version__ = f"0.3.0+g{_digest():.10}"
