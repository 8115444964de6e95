"""The Kubernetes resources, as the pydantic models from which crds/ is generated."""
