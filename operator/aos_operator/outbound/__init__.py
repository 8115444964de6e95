"""How the gateway, the judge and git fetches connect, and how a provider's errors are read."""
