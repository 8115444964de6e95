"""Limits what sandboxes can connect to, with NetworkPolicies."""
