"""The embedded cluster: a real one-node Kubernetes in Linux namespaces, with no Docker or registry."""
