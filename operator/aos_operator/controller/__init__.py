"""The operator: the control plane, and the only part with Kubernetes rights."""
