"""A LeRobot policy that runs a PeerPL export. LeRobot finds the modules here by their names."""

from lerobot_policy_peerpl.configuration_peerpl import PeerPLConfig

__all__ = ["PeerPLConfig"]
