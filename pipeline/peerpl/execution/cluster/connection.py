"""Connecting to a Ray cluster. Left to itself, Ray retries a wrong address for many minutes."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import grpc
import ray
from ray.exceptions import AuthenticationError

from peerpl.compat import is_ray_node, local_ray_address
from peerpl.errors import PeerPLError
from peerpl.runtime.progress import warn

_PATIENCE = 5.0


@contextmanager
def connected(address: str) -> Iterator[None]:
    """A connection that the program already has is used, and left open."""
    if ray.is_initialized():
        if address not in ("auto", theirs := ray.get_runtime_context().gcs_address):
            warn(f"this program is already connected to Ray at {theirs}, which is used for {address}")
        yield
        return
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "auto":
        try:
            address = local_ray_address() or address
        except ConnectionError:
            raise PeerPLError("no Ray cluster runs on this machine; start one with 'ray start'") from None
    _knock(address)
    advice = f"This machine must be one of its nodes: ray start --address {address} --num-cpus 0"
    if not is_ray_node():
        raise PeerPLError(f"cannot join the Ray cluster at {address}. {advice}")
    try:
        try:
            # Ray would copy the workers' output to standard output, which --json needs for itself.
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except AuthenticationError as error:
            raise PeerPLError(
                f"the Ray cluster at {address} needs its token, in ~/.ray/auth_token or RAY_AUTH_TOKEN"
            ) from error
        except Exception as error:
            cause = str(error.__cause__ or error).strip().rpartition("\n")[2]
            raise PeerPLError(f"cannot join the Ray cluster at {address} ({cause}). {advice}") from error
        yield
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port or "/" in address:
        raise PeerPLError(f"the Ray address should be the head's HOST:PORT, or auto (got '{address}')")
    if os.environ.get("RAY_USE_TLS", "").lower() in ("1", "true"):  # where a plain call would be refused
        return
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            channel.unary_unary("/peerpl/Knock")(b"", timeout=_PATIENCE)
        except grpc.RpcError as error:  # a gRPC server answers that it has no such method
            if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                raise PeerPLError(
                    f"no Ray cluster answers at {address}; give the address that 'ray start --head' prints"
                ) from None
