"""Implements `aosctl doctor`, which finds problems that would stop a run and suggests their fixes."""
