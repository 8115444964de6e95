"""Declarative checks, one kind to a module. Each has `check(spec, case) -> Finding`."""
