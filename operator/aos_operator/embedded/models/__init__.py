"""A small open model for the embedded cluster: its download, its GGUF file and its server."""
