"""Interprets the names of container images."""

DEFAULT_REGISTRY = "docker.io"


def qualified(name: str) -> str:
    """Add the registry, path and tag that Docker and Kubernetes assume. buildah assumes none."""
    registry, slash, path = name.partition("/")
    if not slash or not (set(registry) & set(".:") or registry == "localhost"):
        registry, path = DEFAULT_REGISTRY, name
    if registry == DEFAULT_REGISTRY and "/" not in path:
        path = f"library/{path}"
    return f"{registry}/{path}" if ":" in path else f"{registry}/{path}:latest"


def is_on_loopback(name: str) -> bool:
    return qualified(name).partition("/")[0].partition(":")[0] in ("localhost", "127.0.0.1")


def is_local_only(name: str) -> bool:
    """Whether the name is under aos-operator/. Never pull such an image: it would be a stranger's."""
    return qualified(name).startswith(f"{DEFAULT_REGISTRY}/aos-operator/")
