"""The node: its namespaces, its components, and the process that watches over them."""
