"""Long-running services: the gateway, the MCP server, and the upkeep of their lexicon."""
