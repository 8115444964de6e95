"""How the gateway, the judge and git fetches connect: through a proxy, with a private CA, and kept alive."""
