"""The dispatcher: the MCP tools through which an agent manages its own stream."""
