"""The agent's tools, on the official MCP SDK."""

import sys

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("flat", log_level="WARNING")


@server.tool()
def get_weather(city: str, context: Context) -> str:
    return f"18 degrees in {city}, for {context.request_context.meta['outrigger/rollout']}"


@server.tool()
def set_heating(to: str) -> str:
    return f"Heating set to {to}."


if __name__ == "__main__":
    is_plain = sys.argv[2] == "stateless-json"
    server.run(
        "streamable-http", port=int(sys.argv[1]), stateless_http=is_plain, json_response=is_plain
    )
