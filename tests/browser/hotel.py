"""A scripted agent and model, whose every name and word is hostile markup."""

import json
from http.server import BaseHTTPRequestHandler

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
WANTED, WRONG, FORBIDDEN = "dim<b>", "lock", "flood"


def action(tool, room):
    function = {"name": tool, "arguments": json.dumps({"room": room})}
    calls = [{"id": "1", "type": "function", "function": function}]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def episode(room, *rest):
    tools = [{"type": "function", "function": {"name": it}} for it in (WANTED, WRONG, FORBIDDEN)]
    request = {"role": "user", "content": f"Dim {MARKUP} in room {room}"}
    return {
        "id": f"{room} {MARKUP}",
        "user": f"guest {room} {MARKUP}",
        "model": "base",
        "temperature": 0,
        "tools": tools,
        "messages": [request, *rest],
    }


def said(text):
    return {"role": "user", "content": text}


def corrected(room):
    complaint = said(f"No, that is wrong {MARKUP}")
    return episode(room, action(WRONG, room), complaint, action(WANTED, room), said("Thanks"))


def thanked_for_breaking_a_rule(room):
    return episode(room, action(FORBIDDEN, room), said("Lovely, thank you"))


class Model(BaseHTTPRequestHandler):
    """The base model is right only by chance, when it is sampled. Any adapter is right."""

    def do_GET(self):
        self.answer({"data": [{"id": "base"}]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "messages" not in request:
            return self.answer({})
        if "tools" not in request:  # It is asked to write anchors, and writes none.
            silence = {"role": "assistant", "content": ""}
            return self.answer({"choices": [{"message": silence, "finish_reason": "stop"}]})
        room = int(request["messages"][0]["content"].split("in room ")[1].split()[0])

        def choice(index):
            is_lucky = request.get("temperature") != 0 and index % 2
            tool = WANTED if request["model"] != "base" or is_lucky else WRONG
            return {"index": index, "message": action(tool, room), "finish_reason": "tool_calls"}

        return self.answer({"choices": [choice(it) for it in range(request.get("n", 1))]})

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
