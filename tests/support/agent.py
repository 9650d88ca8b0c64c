"""One call of an MCP server, as a coding agent makes it."""

import asyncio

from mcp import Client


def search_code(server, query):
    async def call():
        async with Client(server) as client:
            return (await client.call_tool("search_code", {"query": query})).structured_content["hits"]

    return asyncio.run(call())
