"""Runs the declarative checks that api/checks.py defines. Start at engine.py.

Each kind of check is the module of the same name, with a function `check(spec, context) -> CheckOutcome`.
"""
