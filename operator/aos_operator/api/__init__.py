"""The three Kubernetes resources as pydantic models, and the code that reads users' files into them.

`make generate` writes crds/ and the API reference from these models, so the docstrings of models and
fields are what users read in `kubectl explain`.
"""
