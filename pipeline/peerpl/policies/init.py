"""A policy that a run starts from."""

from dataclasses import dataclass
from pathlib import Path

from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.policies.header import Architecture, Header
from peerpl.policies.networks import Network, set_weights, weights_of
from peerpl.runtime.inputs import sha256, unchanged


@dataclass(frozen=True, eq=False)
class Init:
    """The checkpoint given as --init."""

    env: EnvSpec
    architecture: Architecture
    network: Network
    path: Path
    sha256: str
    header: Header

    @classmethod
    def read(cls, path: Path) -> "Init":
        with unchanged([path]):
            (header, network), digest = load_checkpoint(path), sha256(path)
        return cls(header.env, header.architecture, network, path, digest, header)

    @classmethod
    def load(cls, path: Path, hidden: tuple[int, ...] | None, *, online: bool = True) -> "Init":
        """For a run that trains this very network. It is `online` if it will learn by playing."""
        (init := cls.read(path)).check_can_go_on(hidden, online=online)
        return init

    def check_can_go_on(self, hidden: tuple[int, ...] | None, *, online: bool = True) -> None:
        """`hidden` is what the user asked for, if anything."""
        own = self.architecture
        if own.exploration is not None:
            raise PeerPLError(f"{self.path} holds action values; --init takes an expert or a PeerBC policy")
        if online and (own.has_memory or own.is_flow or own.has_cameras):
            raise PeerPLError(
                f"only train-bc trains history, chunks, a flow head or cameras, as in {self.path}"
            )
        if hidden not in (None, own.hidden):
            raise PeerPLError(f"hidden cannot differ from that of --init, {list(own.hidden)}")

    def copy_to(self, network: Network) -> None:
        set_weights(network, weights_of(self.network))
        network.set_view(self.network.view_mask)
