"""A client of the Agent Client Protocol, version 1, for an agent that is not trusted."""
