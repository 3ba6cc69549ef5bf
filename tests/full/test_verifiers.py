"""The exported taskset, installed and run by the real `verifiers`."""

import asyncio
import json
import subprocess
import sys
import tomllib

import pytest
import verifiers.v1 as vf
from front_desk import MODEL, site_with_a_batch

TASKS = 3


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with site_with_a_batch(folder) as site, pytest.MonkeyPatch.context() as patch:
        site.run("export", "--as", "verifiers", "run")
        install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", "lib"]
        subprocess.run([sys.executable, "-m", "pip", *install, "./run"], cwd=folder, check=True)
        patch.syspath_prepend(folder / "lib")
        patch.setenv("OUTRIGGER_ADMIN_URL", site.admin_url)
        patch.setenv("OUTRIGGER_TOKEN", site.token)
        yield site


def run_config(site):
    return tomllib.loads((site.folder / "run/rl.toml").read_text())


def environment(site, **agent):
    [source] = run_config(site)["orchestrator"]["train"]["source"]
    source["env"]["agent"].update(agent)
    return vf.load_environment(vf.resolve_env_config(source["env"]))


def play(site, model, **agent):
    """Traces of the first tasks, each rebuilt from its data as prime-rl's workers do."""
    env = environment(site, **agent)
    client = vf.EvalClientConfig(base_url=f"{site.model_url}/v1", api_key_var="NO_KEY")
    context = vf.ModelContext(model=model, client=client, sampling=vf.SamplingConfig())
    tasks = [
        type(task)(type(task.data).model_validate(task.data.model_dump(mode="json")))
        for task in list(env.taskset)[:TASKS]
    ]

    async def episodes():
        async with env.serving():
            return await asyncio.gather(*(env.run_episode(task, context) for task in tasks))

    return [trace for episode in asyncio.run(episodes()) for trace in episode.traces]


def test_the_taskset_is_the_batch_and_shows_only_openings(site):
    [batch] = site.rows("batches", "--json")
    tasks = list(environment(site).taskset)
    assert [task.key for task in tasks] == batch["tasks"]
    assert all("find_guest" not in task.data.model_dump_json() for task in tasks)


@pytest.mark.parametrize(("model", "reward"), [("warm", 1), ("lock", 0), ("call_taxi", None)])
def test_verifiers_scores_a_rollout_as_outrigger_does(site, model, reward):
    [batch] = site.rows("batches", "--json")
    flags = ["--batch", batch["id"], "--rollouts", "1", "--json"]
    # It exits with 2 if no rollout has a reward.
    command = site.command("eval", f"{model}@{site.model_url}/v1", *flags)
    evaluation = json.loads(subprocess.run(stdout=subprocess.PIPE, check=False, **command).stdout)
    own = {task["task"]: task for task in evaluation["tasks"]}
    traces = play(site, model)
    assert len(traces) == TASKS
    for trace in traces:
        expected = own[trace.task.key]
        assert expected["rewards"] == [[reward]]
        assert (trace.reward if trace.ok else None) == reward, trace.errors
        if reward is None:
            assert "Unscored: it left what the world knows" in trace.last_error.message
        theirs, ours = (
            json.loads(site.run("rollout", rollout, "--json"))
            for rollout in (trace.info["rollout"], expected["rollouts"][0][0])
        )
        for part in ("transcript", "ending", "scores"):
            assert theirs[part] == ours[part]
        # A trainer needs one unbroken conversation, with the world's answers in it.
        [branch] = trace.branches
        assert [message.role for message in branch.messages[:4]] == [
            "user",
            "assistant",
            "tool",
            "assistant",
        ]
        assert branch.messages[2].content == ours["transcript"][1]["content"]


def test_a_rollout_that_verifiers_cuts_short_has_no_reward(site):
    for trace in play(site, "warm", max_turns=1):
        assert not trace.ok
        assert "is not done" in trace.last_error.message


def test_a_wrong_token_says_what_to_set(site, monkeypatch):
    monkeypatch.setenv("OUTRIGGER_TOKEN", "stale")
    with pytest.raises(Exception, match="set OUTRIGGER_TOKEN"):
        list(environment(site).taskset)


@pytest.mark.parametrize("model", [MODEL, "a-model-of-ones-own"])
def test_the_config_passes_prime_rls_schema(site, model):
    rl = pytest.importorskip("prime_rl.configs.rl", reason="prime-rl is not on PyPI")
    settings = run_config(site)
    if model != MODEL:
        settings["model"]["name"] = model
        settings["orchestrator"]["renderer"] = {"name": "default", "tool_parser": "qwen3"}
    config = rl.RLConfig.model_validate(settings)
    [batch] = site.rows("batches", "--json")
    assert config.run_dir == site.folder.resolve() / "run/outputs" / batch["id"]
    assert config.trainer.weight_broadcast.type == "filesystem"
    assert config.orchestrator.algo.type == "echo"
    assert config.orchestrator.train.source[0].env.taskset.batch == batch["id"]
