"""A node of the embedded cluster: its Linux namespaces, its components, and their supervisor process."""
