"""The synchronous Kubernetes client, for code that runs on the user's machine. The operator has its own."""
