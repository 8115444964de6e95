"""Builds the manifests of sandbox pods, and checks what admission control does to them."""
