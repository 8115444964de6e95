"""The names of the embedded cluster's own images, and helpers for any image name."""

SANDBOX_IMAGE = "aos-operator/sandbox:local"
PAUSE_IMAGE = "aos-operator/pause:local"
OPERATOR_IMAGE = "aos-operator/operator:local"

_DEFAULT_REGISTRY = "docker.io"


def qualified(name: str) -> str:
    """Add the registry, path and tag that Docker and Kubernetes assume. buildah assumes none."""
    registry, slash, path = name.partition("/")
    if not slash or not (set(registry) & set(".:") or registry == "localhost"):
        registry, path = _DEFAULT_REGISTRY, name
    if registry == _DEFAULT_REGISTRY and "/" not in path:
        path = f"library/{path}"
    return f"{registry}/{path}" if ":" in path else f"{registry}/{path}:latest"


def is_on_loopback(name: str) -> bool:
    return qualified(name).partition("/")[0].partition(":")[0] in ("localhost", "127.0.0.1")


def is_local_only(name: str) -> bool:
    """Whether the name is under aos-operator/. Never pull such an image: it would be a stranger's."""
    return qualified(name).startswith(f"{_DEFAULT_REGISTRY}/aos-operator/")
