"""Installs the Helm chart, waits for its Deployments, and explains why one is not ready."""
