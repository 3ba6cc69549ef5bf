import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from peft import PeftModel
from transformers import LlamaForCausalLM

from outrigger_trainer.model_files import ADAPTER_FILES
from outrigger_trainer.retries import RETRY_WAITS

TASKS = ["short", "long"]
STEPS, GROUP_SIZE = 3, 4
LAUNCHES = {
    "replicas": ["--multi_gpu"],
    "fsdp": ["--use_fsdp", "--fsdp_version=2", "--fsdp_auto_wrap_policy=TRANSFORMER_BASED_WRAP"],
}
WORKER = """
import os

import torch
from accelerate import DistributedType, PartialState
from accelerate.state import AcceleratorState
from torch.distributed.tensor import DTensor

from outrigger_trainer import train
from outrigger_trainer.worker import training

is_fsdp = os.environ.get("ACCELERATE_USE_FSDP") == "true"
initialise, record = AcceleratorState.__init__, training._Training._record

# accelerate shards only on accelerators, so it is told that these CPUs are such.
def as_on_gpus(self, *arguments, **options):
    if PartialState._shared_state.get("distributed_type") == DistributedType.MULTI_CPU:
        PartialState._shared_state["distributed_type"] = DistributedType.MULTI_GPU
    initialise(self, *arguments, **options)

# After every step, each process checks that it holds the same weights as the other.
def checked(self):
    record(self)
    own = [it.tolist() for it in self._progress.weights.values()]
    first, second = self._worker.processes.all_gather(own)
    assert first == second
    assert {isinstance(it, DTensor) for it in self._adapted.parameters()} == {is_fsdp}

if is_fsdp:
    AcceleratorState.__init__ = as_on_gpus
    torch._C._get_accelerator = lambda: torch.device("cpu")
training._Training._record = checked
train.main()
"""


@pytest.fixture(params=LAUNCHES)
def launch(request, admin, tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "accelerate.commands.launch", *LAUNCHES[request.param]]
    command += ["--num_processes=2", "--main_process_ip=127.0.0.1", f"--main_process_port={port}"]
    command += [tmp_path / "worker.py", f"--admin-url={admin.url}", "--poll-seconds=0.1"]
    command += [f"--steps={STEPS}", f"--group-size={GROUP_SIZE}"]
    package = str(Path(__file__).parents[2])
    environment = {**os.environ, "PYTHONPATH": package, "CUDA_VISIBLE_DEVICES": ""}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        deadline = threading.Timer(600, process.terminate)
        deadline.start()
        yield process
        deadline.cancel()
        process.terminate()


def test_two_processes_outlast_a_fault_in_one_and_give_checkpoints_that_load(
    admin, launch, tiny_folder, tmp_path
):
    """The tasks differ in turns, hints and references, so the processes' work differs in shape."""
    result = {"role": "tool", "content": "seen"}
    admin.world = lambda task, said: [result] if task == "long" and len(said) == 1 else None
    admin.reward = lambda task, message: float(message["content"][:1].isascii())
    admin.tasks["long"] = {"hint": "yes", "reference": [{"role": "assistant", "content": "yes"}]}
    for task in TASKS:
        messages = [{"role": "user", "content": task}]
        admin.openings[task] = {"messages": messages, "sampling": {"max_tokens": 3}, "turns": 2}
    methods, failed = ["grpo", "echo", "sft", "distill"], []
    base = {"model": str(tiny_folder), "parent": None, "tasks": TASKS}
    batches = iter([{**base, "id": name, "method": {"name": name}} for name in methods])
    admin.batch = next(batches)

    def script(route, body):
        if route.endswith("/checkpoint"):
            folder = tmp_path / admin.batch["id"]
            folder.mkdir()
            for name in ADAPTER_FILES:
                (folder / name).write_bytes(body[name])
            admin.batch = next(batches, None)
        # One process is cut off in its third step, for as long as it retries.
        is_cut_off = route == "env/reset" and body["task"] == "short" and len(admin.steps) > 1
        if is_cut_off and len(failed) <= len(RETRY_WAITS):
            failed.append(route)
            return None, b""

    admin.before = script
    for name in methods:
        *steps, last = (json.loads(launch.stdout.readline()) for _ in range(STEPS + 1))
        assert ([it["done"] for it in steps], last) == ([1, 2, 3], {"checkpoint": "checkpoint-1"})
        model = LlamaForCausalLM.from_pretrained(tiny_folder)
        loaded = PeftModel.from_pretrained(model, tmp_path / name).named_parameters()
        assert any(it.any() for key, it in loaded if "lora_B" in key)
    assert [it.get("groups") for it in admin.steps.values()] == [None, 2, 2]
    assert not any(it.get("unscored") for it in admin.steps.values())
    assert len(failed) > len(RETRY_WAITS)
    assert len({it["worker"] for it in admin.sent("leases")}) == 1
