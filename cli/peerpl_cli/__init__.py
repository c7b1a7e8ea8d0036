"""The `peerpl` command line: a thin layer over the `peerpl` package."""
