"""A scripted agent and model, whose every name and word is hostile markup."""

import json
import re
from http.server import BaseHTTPRequestHandler

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
WANTED, WRONG, FORBIDDEN = "dim<b>", "lock", "flood"
# The model fails on a request about this room.
BROKEN_ROOM = 500
RULE = "Always dim."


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


def corrected_at_last(room):
    """A long wait, and then two mistakes, of which the second also breaks a rule."""
    wait = [{"role": "assistant", "content": "One moment"}, said("Go on")] * 12
    tries = [action(WRONG, room), said("That did not help"), action(FORBIDDEN, room)]
    mended = [said("No, that is wrong"), action(WANTED, room), said("Thanks")]
    asked = episode(room)["messages"]
    return {**episode(room), "messages": [said("Hello"), *wait[:-1], *asked, *tries, *mended]}


def thanked_for_breaking_a_rule(room):
    return episode(room, action(FORBIDDEN, room), said("Lovely, thank you"))


class Model(BaseHTTPRequestHandler):
    """The base model is right only by chance, when it is sampled. Any checkpoint is right."""

    def do_GET(self):
        self.answer({"data": [{"id": "base"}]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "messages" not in request:
            return self.answer({})
        if "tools" not in request:  # It is asked to write anchors, and writes none.
            silence = {"role": "assistant", "content": ""}
            return self.answer({"choices": [{"message": silence, "finish_reason": "stop"}]})
        messages = json.dumps(request["messages"])
        is_taught = request["model"] != "base" or RULE in messages or "-> calls" in messages
        room = int(re.search(r"in room (\d+)", messages)[1])
        if room == BROKEN_ROOM:
            return self.answer({"error": {"message": "it broke"}}, 500)

        def choice(index):
            is_lucky = request.get("temperature") != 0 and index % 2
            tool = WANTED if is_taught or is_lucky else WRONG
            return {"index": index, "message": action(tool, room), "finish_reason": "tool_calls"}

        choices = [choice(it) for it in range(request.get("n", 1))]
        tokens = 100 if request["model"] == "base" else 120
        usage = {"prompt_tokens": tokens, "completion_tokens": 10 * len(choices)}
        return self.answer({"choices": choices, "usage": usage})

    def answer(self, body, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
