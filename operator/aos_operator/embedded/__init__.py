"""The embedded cluster: a real Kubernetes in Linux namespaces, with no Docker or registry."""
