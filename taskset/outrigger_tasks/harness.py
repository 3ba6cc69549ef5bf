"""Plays a rollout: the model replies through verifiers, and outrigger's world answers.

verifiers' own harnesses take tools from MCP servers that are fixed for a whole taskset. Here each
task has the tools that the agent had, and a user who may answer too.
"""

import zlib
from typing import Any

import httpx
import verifiers.v1 as vf

from . import sidecar
from .taskset import OutriggerData


class OutriggerHarnessConfig(vf.HarnessConfig):
    pass


class OutriggerHarness(vf.Harness[OutriggerHarnessConfig]):
    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace,
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: OutriggerData,
    ) -> vf.ProgramResult:
        rollout = trace.info["rollout"] = sidecar.rollout_of(trace)
        seed = zlib.crc32(rollout.encode())
        opening = await sidecar.post("env/reset", rollout=rollout, task=data.task_id, seed=seed)
        messages = [_for_the_model(message) for message in opening["messages"]]
        # verifiers lays the run's own sampling over the agent's.
        request = {**opening["sampling"], "model": ctx.model, "n": 1}
        if opening["tools"]:
            request["tools"] = opening["tools"]
        async with httpx.AsyncClient(
            base_url=endpoint,
            headers={"Authorization": f"Bearer {secret}"},
            timeout=None,
            verify=sidecar.tls_context(),
            trust_env=False,
        ) as model:
            for turn in range(opening["turns"]):
                response = await model.post(
                    "chat/completions", json=request | {"messages": messages}
                )
                if not response.is_success:
                    return vf.ProgramResult(exit_code=1, stdout="", stderr=response.text)
                reply = response.json()["choices"][0]["message"]
                answer = await sidecar.post("env/step", rollout=rollout, turn=turn, message=reply)
                if answer["done"]:
                    trace.info["ending"] = answer["ending"]
                    break
                messages += [reply, *map(_for_the_model, answer["messages"])]
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")


def _for_the_model(message: dict[str, Any]) -> dict[str, Any]:
    """Chat completions have no `is_error`."""
    return {key: value for key, value in message.items() if key != "is_error"}
