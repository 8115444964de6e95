"""The paths, port and variables that a pod's containers share, for the manifests and for the proctor."""

import hmac
import socket

DATA_FOLDER = "/data"  # the suite.data volume
PRIVATE_FOLDER = "/proctor"  # the journal and tasks' files; the sandbox does not mount it
HARNESS_FOLDER = "/aos"  # in a sandbox: the supervisor, and each command's script and prompt
SHARED_FOLDER = f"{HARNESS_FOLDER}/bin"  # the proctor's container writes it, and sandboxes only read it

# The name avoids "supervisor", which tasks about supervisord look for and kill.
SUPERVISOR = f"{SHARED_FOLDER}/aos-init"
SUPERVISOR_IN_IMAGE = "/opt/aos/bin/aos-init"
DESKTOP_PROGRAM_IN_IMAGE = "/opt/aos/bin/cua"

SUPERVISOR_PORT = 8472
# A proctor that has a pod of its own listens on these too. Beside its sandbox it takes any free ports.
GATEWAY_PORT, DISPATCHER_PORT = 8474, 8475
LOOPBACK = "127.0.0.1"

SUPERVISOR_HOST_VARIABLE = "AOS_SUPERVISOR_HOST"  # the address of a proctor that has a pod of its own
SUPERVISOR_PORT_VARIABLE = "AOS_SUPERVISOR_PORT"
SUPERVISOR_TOKEN_VARIABLE = "AOS_SUPERVISOR_TOKEN"
CONTAINERS_VARIABLE = "AOS_CONTAINERS"  # for the proctor: the names of its supervisors' containers

UNKNOWN_IMAGE_ADVICE = (
    "the operator could not read its ENTRYPOINT and USER, so it must be root and exec its arguments;"
    " start the run with `aosctl run` on a machine that can pull the image or has it in Docker"
)


def container_token(pod_token: str, container: str) -> str:
    """Return the token with which a container's supervisor connects. Only the proctor has the pod's."""
    return hmac.digest(pod_token.encode(), container.encode(), "sha256").hex()


def host_with_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def http_url(host: str, port: int) -> str:
    return f"http://{host_with_port(host, port)}"


def listen_at(host: str, port: int, backlog: int | None = None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=backlog)


def filler_folder(mount: int) -> str:
    """Return where a filler has the volume of its service's mount number `mount`."""
    return f"{HARNESS_FOLDER}/volumes/{mount}"
