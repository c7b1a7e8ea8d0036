"""`python -m peerpl_cli` is `peerpl`."""

from peerpl_cli.main import main

main()
