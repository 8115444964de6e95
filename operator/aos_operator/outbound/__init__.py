"""How the gateway, the judge and git fetches connect to the outside, and how provider errors are read."""
