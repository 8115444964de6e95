"""The embedded cluster: a real one-node Kubernetes in namespaces of its own."""
