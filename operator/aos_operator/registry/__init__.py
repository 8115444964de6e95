"""Reads images' configurations from registries, for both aosctl and the operator."""
