"""The agent's tools, on the official MCP SDK."""

import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import EmbeddedResource, TextResourceContents
from starlette.responses import Response

server = MCPServer("flat", log_level="WARNING")


@server.tool()
def get_weather(city: str, context: Context):
    request = context.request_context
    text = f", for {request.meta['outrigger/rollout']}, by {request.protocol_version}"
    resource = TextResourceContents(uri="weather://station", text=text)
    return [f"18 degrees in {city}", EmbeddedResource(type="resource", resource=resource)]


@server.tool()
def set_heating(to: str) -> str:
    return f"Heating set to {to}."


def without_handshake(app):
    """The SDK speaks every revision. This leaves it only 2026-07-28."""

    async def guarded(scope, receive, send):
        version = dict(scope.get("headers", [])).get(b"mcp-protocol-version")
        is_refused = scope["type"] == "http" and version != b"2026-07-28"
        await (Response(status_code=400) if is_refused else app)(scope, receive, send)

    return guarded


if __name__ == "__main__":
    is_plain = sys.argv[2] == "stateless-json"
    app = server.streamable_http_app(stateless_http=is_plain, json_response=is_plain)
    if sys.argv[2] == "no-handshake":
        app = without_handshake(app)
    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning")
