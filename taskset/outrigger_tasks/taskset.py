"""The batch's tasks, and their reward. The package holds no task: all are read from the sidecar."""

from collections.abc import Iterator

import verifiers.v1 as vf
from verifiers.v1.dialects.chat import parse_message

from . import sidecar


class Unscored(Exception):
    """The reward is null. verifiers would add that up as 0, but leaves out a trace that failed."""


class OutriggerData(vf.TaskData):
    task_id: str
    slice: str


class OutriggerTask(vf.Task[OutriggerData]):
    @property
    def key(self) -> str:
        return str(self.data.task_id)

    @vf.reward
    async def outrigger(self, trace: vf.Trace) -> float:
        scored = await sidecar.post("env/score", rollout=sidecar.rollout_of(trace))
        trace.info["scores"] = scored["scores"]
        if scored["reward"] is None:
            reasons = {score["reason"] for score in scored["scores"] if score["value"] is None}
            raise Unscored("; ".join(sorted(reasons)))
        return float(scored["reward"])


class OutriggerConfig(vf.TasksetConfig):
    batch: str = ""
    """The batch's id, as `outrigger batches` lists it."""


class OutriggerTaskset(vf.Taskset[OutriggerTask, OutriggerConfig]):
    def load(self) -> Iterator[OutriggerTask]:
        if not self.config.batch:
            raise ValueError("set env.taskset.batch to an id that `outrigger batches` lists")
        if self.config.system_prompt is not None:
            raise ValueError("a task keeps the agent's own prompt; unset env.taskset.system_prompt")
        for task_id in sidecar.get(f"batches/{self.config.batch}")["tasks"]:
            task = sidecar.get(f"tasks/{task_id}")
            prompt = [parse_message(message) for message in task["opening"]]
            data = OutriggerData(task_id=task_id, slice=task["slice"], prompt=prompt)
            yield OutriggerTask(data, self.config.task)
