"""Enforces NetworkPolicies on an embedded node, with nftables."""
