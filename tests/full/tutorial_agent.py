"""The agent of docs/tutorial.md: a help desk on the OpenAI SDK, with scripted users.

It knows nothing of outrigger. The SDK takes its base URL from OPENAI_BASE_URL.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product

from openai import OpenAI

MODEL = "granite-4.0-350m"
PROMPT = "You are an office help desk. Open a ticket for each request."
TEAM = {"type": "string", "enum": ["atlas", "beacon", "cedar"]}
OPEN_TICKET = {
    "name": "open_ticket",
    "description": "Opens a ticket with a team.",
    "parameters": {"type": "object", "properties": {"team": TEAM}, "required": ["team"]},
}

# By the team that looks after them. The users know which that is, and the prompt does not say.
PROBLEMS = {
    "atlas": [
        "my laptop screen is cracked",
        "my laptop screen flickers",
        "my laptop screen stays black",
        "the wifi network is slow",
        "the wifi network keeps dropping",
        "I cannot join the wifi network",
    ],
    "beacon": [
        "the printer has a paper jam",
        "the printer is out of paper",
        "the printer needs toner and paper",
        "the meeting room is too cold",
        "the meeting room is too hot",
        "the meeting room has no light",
    ],
    "cedar": [
        "I lost my door badge",
        "my door badge does not work",
        "a visitor needs a door badge",
        "the coffee machine is leaking",
        "the coffee machine is empty",
        "the coffee machine is broken",
    ],
}
WORDINGS = ["{}", "Hi, {}", "Hello, {}", "Help, {}", "Hey, {}"]
# Other problems with the same things.
NEW_PROBLEMS = {
    "atlas": [
        "I broke my laptop screen.",
        "The laptop screen is too dim.",
        "There are lines on my laptop screen.",
        "My laptop screen is frozen.",
        "The wifi network is down.",
        "No wifi network shows on my laptop.",
        "Our wifi network has no signal.",
        "My phone lost the wifi network.",
    ],
    "beacon": [
        "Paper is stuck in the printer.",
        "The printer will not print.",
        "Our printer ran out of toner.",
        "The printer tears the paper.",
        "It is freezing in the meeting room.",
        "The meeting room needs more chairs.",
        "A light flickers in the meeting room.",
        "Our meeting room is dirty.",
    ],
    "cedar": [
        "My badge will not open the door.",
        "I need a new door badge.",
        "I left my door badge at home.",
        "My door badge is cracked.",
        "The coffee machine will not start.",
        "Our coffee machine needs cleaning.",
        "No water comes out of the coffee machine.",
        "The coffee machine makes a loud noise.",
    ],
}


@dataclass
class Request:
    user: str
    text: str
    team: str


def traffic():
    return requests("user", PROBLEMS, WORDINGS)


def familiar_requests():
    """The traffic's problems, from other users and not quite in its words."""
    return requests("later-user", PROBLEMS, ["{} again"])


def unfamiliar_requests():
    return requests("new-user", NEW_PROBLEMS, ["{}"])


def requests(prefix, problems, wordings):
    """Each from another user."""
    owned = [(problem, team) for team in problems for problem in problems[team]]
    return [
        Request(f"{prefix}-{number}", wording.format(problem), team)
        for number, (wording, (problem, team)) in enumerate(product(wordings, owned))
    ]


class Conversation:
    def __init__(self, client, user):
        self.client = client
        self.user = user
        self.messages = [{"role": "system", "content": PROMPT}]

    def say(self, text):
        """Gives the teams with which the agent opened a ticket."""
        self.messages.append({"role": "user", "content": text})
        completion = self.client.chat.completions.create(
            model=MODEL,
            messages=self.messages,
            tools=[{"type": "function", "function": OPEN_TICKET}],
            user=self.user,
            temperature=0,
            max_tokens=40,
        )
        reply = completion.choices[0].message
        self.messages.append(reply.model_dump(exclude_none=True))
        teams = []
        for call in reply.tool_calls or []:
            teams.append(json.loads(call.function.arguments).get("team"))
            result = f"Opened with {teams[-1]}."
            self.messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        if teams:
            # This saves asking the model to put the result into words.
            self.messages.append(
                {"role": "assistant", "content": f"Your ticket is with {teams[0]}."}
            )
        return teams


def right_at_once(client, requests, *, users_react):
    """Counts the requests whose first ticket went to the right team."""

    def visit(request):
        conversation = Conversation(client, request.user)
        is_right = conversation.say(request.text) == [request.team]
        if users_react:
            conversation.say("Thanks!" if is_right else f"No, the team should be {request.team}.")
        return is_right

    with ThreadPoolExecutor(4) as pool:
        return sum(pool.map(visit, requests))


if __name__ == "__main__":
    visits = traffic()
    # A local server asks for no key, but the SDK does.
    right = right_at_once(OpenAI(api_key="none"), visits, users_react=True)
    print(f"{len(visits)} users, of whom {len(visits) - right} had to correct the agent")
