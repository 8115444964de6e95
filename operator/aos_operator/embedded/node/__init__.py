"""The embedded cluster's one node: its Linux namespaces, its components, and their supervisor process."""
