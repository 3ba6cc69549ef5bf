"""deploy/, as far as it can be checked with no container engine. `.ci/deploy-tools` sets it up."""

import contextlib
import http.server
import json
import os
import re
import shutil
import subprocess
import threading
import tomllib
import urllib.request
from pathlib import Path

import pytest
from deploy_cluster import PATIENCE, bare_environment, cluster, free_ports, running, wait_until

REPOSITORY = Path(__file__).parents[2]
BINARY = Path(os.environ.get("OUTRIGGER_BINARY") or REPOSITORY / "target/release/outrigger")
DEPLOY = REPOSITORY / "deploy"
CHART = DEPLOY / "helm/outrigger"
MONITORING = DEPLOY / "monitoring"
SECRET = "not-a-real-secret-0123456789"

ONE_POD, FLEET = f"--values={DEPLOY}/helm/one-pod.yaml", f"--values={DEPLOY}/helm/fleet.yaml"
SHAPES = {
    "one pod": [ONE_POD],
    "one pod with a trainer": [ONE_POD, "--set=trainer.enabled=true"],
    "fleet": [FLEET],
    "fleet with its own model server": [
        ONE_POD,
        "--set=fleet.bucket=s3://example-bucket/a,serviceAccountName=bucket",
        "--set=imagePullSecrets[0].name=registry,tokens.on-call={read,approver}",
        "--set=env[0].name=A,env[0].value=b,agent.container.env[0].name=C",
    ],
}
each_shape = pytest.mark.parametrize("shape", SHAPES)


def attempt(*command, text=None, **variables):
    environment = bare_environment(**variables)
    return subprocess.run(
        command, input=text, env=environment, capture_output=True, text=True, timeout=PATIENCE
    )


def output(*command, **options):
    result = attempt(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def render(*flags, chart=CHART):
    text = output("helm", "template", "outrigger", chart, "--kube-version=1.34.0", *flags)
    lines = output("yq", "--output-format=json", "--indent=0", text=text).splitlines()
    return [item for item in map(json.loads, lines) if item]


def pods(objects):
    """What the controllers would make. Pod Security refuses only pods."""
    for item in objects:
        if template := item.get("spec", {}).get("template"):
            claims = [it["metadata"]["name"] for it in item["spec"].get("volumeClaimTemplates", [])]
            claimed = [{"name": it, "persistentVolumeClaim": {"claimName": it}} for it in claims]
            yield {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {**template["metadata"], "name": item["metadata"]["name"]},
                "spec": {**template["spec"], "volumes": template["spec"]["volumes"] + claimed},
            }


def processes(objects):
    """Each outrigger container, with its pod."""
    for pod in pods(objects):
        for container in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]:
            if container["name"] == "outrigger":
                yield pod, container


@pytest.fixture(scope="module")
def dry_run(tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("cluster")) as kubectl:
        for level in ["baseline", "restricted"]:
            metadata = {"name": level, "labels": {"pod-security.kubernetes.io/enforce": level}}
            namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
            kubectl("create", "--filename=-", objects=[namespace]).check_returncode()

        def refusal(objects, level="restricted"):
            flags = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
            objects = [*objects, *pods(objects)]
            result = kubectl("create", *flags, "-n", level, "--filename=-", objects=objects)
            if result.returncode:
                return result.stderr
            assert result.stdout.count("(server dry run)") == len(objects)
            return None

        yield refusal


@each_shape
def test_the_api_server_takes_the_chart_at_the_restricted_level(dry_run, shape):
    output("helm", "lint", "--strict", "--kube-version=1.34.0", CHART, *SHAPES[shape])
    assert dry_run(render(*SHAPES[shape])) is None


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ({"restartPolicy": None}, "may not be set for init containers"),
        ({"lifenessProbe": {}}, "unknown field"),
        ({"volumeMounts": [{"name": "absent", "mountPath": "/a"}]}, "Not found"),
        ({"securityContext": {}}, "violates PodSecurity"),
    ],
)
def test_the_api_server_refuses_a_broken_sidecar(dry_run, fault, complaint):
    objects = render(ONE_POD)
    [(_, sidecar)] = processes(objects)
    sidecar.update(fault)
    assert complaint in dry_run(objects)


@pytest.mark.parametrize("bucket", ["", "s3://example-bucket/a"])
def test_the_manuals_own_deployment_gets_the_sidecar(dry_run, tmp_path, bucket):
    [deployment] = re.findall(
        r"```yaml\n(.*?)```", (REPOSITORY / "docs/deploy.md").read_text(), re.S
    )
    shutil.copytree(CHART, tmp_path / "charts/outrigger")
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: agent, version: 1.0.0}")
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/agent.yaml").write_text(deployment)
    values = f"--set=outrigger.upstream=http://example.com,outrigger.fleet.bucket={bucket}"
    objects = render(values, chart=tmp_path)
    assert "agent" in [pod["metadata"]["name"] for pod, _ in processes(objects)]
    assert dry_run(objects, "baseline") is None
    assert_names_resolve(objects)


def assert_names_resolve(objects):
    """The API server checks none of these."""
    made = {(item["kind"], item["metadata"]["name"]): item for item in objects}
    for host in re.findall(r"http://(outrigger[\w-]*):", json.dumps(objects)):
        assert ("Service", host) in made
    for (kind, _), item in made.items():
        if kind == "Service":
            selector = item["spec"]["selector"].items()
            assert sum(selector <= pod["metadata"]["labels"].items() for pod in pods(objects)) == 1
    for item in objects:
        for volume in item.get("spec", {}).get("template", {}).get("spec", {}).get("volumes", []):
            if source := volume.get("configMap"):
                assert ("ConfigMap", source["name"]) in made
            if source := volume.get("persistentVolumeClaim"):
                assert ("PersistentVolumeClaim", source["claimName"]) in made


@each_shape
def test_the_parts_of_the_chart_find_each_other(shape):
    assert_names_resolve(render(*SHAPES[shape]))


@each_shape
def test_a_store_or_a_bucket_that_is_down_cannot_take_a_pod_out_of_service(shape):
    for pod, container in processes(render(*SHAPES[shape])):
        if container in pod["spec"].get("initContainers", []):
            assert container["restartPolicy"] == "Always"
            probes = {key: it["httpGet"]["path"] for key, it in container.items() if "Probe" in key}
            assert probes == {"startupProbe": "/healthz", "livenessProbe": "/healthz"}
            assert "sizeLimit" not in json.dumps(pod)


def test_only_the_learner_has_the_admin_token():
    holders = [pod for pod in pods(render(FLEET)) if '"key": "admin"' in json.dumps(pod)]
    assert [pod["metadata"]["name"] for pod in holders] == ["outrigger-learner"]


@pytest.mark.parametrize("value", ["learner.image=new", "learner.config=[gate]"])
def test_a_change_to_the_learner_restarts_nothing_else(value):
    before = list(pods(render(FLEET)))
    changed = [pod for pod in pods(render(FLEET, f"--set={value}")) if pod not in before]
    assert [pod["metadata"]["name"] for pod in changed] == ["outrigger-learner"]


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("upstream=", "set upstream"),
        ("agent.replicas=2", "needs fleet.bucket"),
        ("vllm.enabled=true", "needs fleet.bucket"),
        ("tokens.agent=null", "tokens.agent is needed"),
    ],
)
def test_the_chart_refuses_values_that_cannot_work(value, complaint):
    result = attempt("helm", "template", CHART, "--kube-version=1.34.0", ONE_POD, f"--set={value}")
    assert result.returncode != 0
    assert complaint in result.stderr


def config_fault(folder, text, **variables):
    """`gate` reads the config, and opens no port, store or bucket."""
    config, scores = folder / "outrigger.toml", folder / "scores.jsonl"
    config.write_text(text)
    scores.write_text('{"task": "t", "source": "s", "incumbent": 0, "candidate": 1}\n')
    result = attempt(BINARY, "gate", scores, "--config", config, **variables)
    return None if result.returncode in (0, 1) else result.stderr


def test_the_binary_refuses_a_wrong_key_or_variable(tmp_path):
    assert config_fault(tmp_path, "") is None
    assert "upstraem" in config_fault(tmp_path, "upstraem = 1")
    assert "FLEET__ROLE" in config_fault(tmp_path, "", OUTRIGGER__FLEET__ROLE="captain")


@each_shape
def test_the_binary_takes_the_charts_configs(tmp_path, shape):
    objects = render(*SHAPES[shape])
    configs = {it["metadata"]["name"]: it["data"] for it in objects if it["kind"] == "ConfigMap"}
    for pod, container in processes(objects):
        [name] = [it["configMap"]["name"] for it in pod["spec"]["volumes"] if "configMap" in it]
        text = configs.pop(name)["outrigger.toml"]
        variables = {it["name"]: it.get("value", SECRET) for it in container["env"]}
        assert all(token["env"] in variables for token in tomllib.loads(text)["tokens"].values())
        assert config_fault(tmp_path, text, **variables, PSEUDONYM_KEY=SECRET) is None
    assert not configs


@pytest.fixture(scope="module")
def services():
    command = ["docker-compose", f"--file={DEPLOY}/compose/compose.yaml", "config", "--format=json"]
    assert "_TOKEN" in attempt(*command).stderr
    return json.loads(output(*command, ADMIN_TOKEN=SECRET, TRAINER_TOKEN=SECRET))["services"]


def test_compose_validates_and_publishes_only_on_loopback(services):
    assert set(services) == {"agent", "outrigger", "vllm", "trainer", "traces"}
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_the_images_sources_exist(services):
    for build in [service["build"] for service in services.values() if "build" in service]:
        text = Path(build["context"], build["dockerfile"]).read_text()
        sources = re.findall(r"(?:^COPY (?!--from)|source=)([^ ,]+)", text, re.M)
        assert sources
        assert all(Path(build["context"], source).exists() for source in sources)


def test_the_binary_takes_the_compose_config(tmp_path, services):
    text = (DEPLOY / "compose/outrigger.toml").read_text()
    variables = services["outrigger"]["environment"]
    assert all(token["env"] in variables for token in tomllib.loads(text)["tokens"].values())
    assert config_fault(tmp_path, text, **variables, OTEL_SDK_DISABLED="true") is None


def test_the_binary_takes_the_systemd_config(tmp_path):
    text = (DEPLOY / "systemd/outrigger.toml").read_text()
    (tmp_path / "admin.token").write_text(SECRET + "\n")
    assert config_fault(tmp_path, text.replace("/etc/outrigger", str(tmp_path))) is None


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="there is no systemd")
def test_systemd_takes_the_unit(tmp_path):
    text = (DEPLOY / "systemd/outrigger.service").read_text()
    unit = tmp_path / "outrigger.service"
    # It only looks whether the program exists.
    unit.write_text(text.replace("/usr/local/bin/outrigger", shutil.which("true")))
    result = attempt("systemd-analyze", "verify", unit)
    # An unknown key is only a warning.
    assert (result.returncode, "outrigger" in result.stderr) == (0, False), result.stderr


def test_promtool_takes_the_alerts_and_each_is_tested():
    output("promtool", "check", "rules", MONITORING / "alerts.yml")
    output("promtool", "test", "rules", MONITORING / "alerts.test.yml")
    tested = re.findall(r'alertname="(\w+)"', (MONITORING / "alerts.test.yml").read_text())
    assert set(tested) == set(re.findall(r"alert: (\w+)", (MONITORING / "alerts.yml").read_text()))


def test_promtool_takes_the_scrape_config_but_for_its_discovery(tmp_path):
    text = (MONITORING / "prometheus.yml").read_text()
    # Debian's promtool is built without Kubernetes.
    (tmp_path / "prometheus.yml").write_text(re.sub(r"kubernetes_sd_configs.*", "", text))
    shutil.copy(MONITORING / "alerts.yml", tmp_path)
    output("promtool", "check", "config", tmp_path / "prometheus.yml")


def test_promtool_takes_the_dashboards_queries(tmp_path):
    text = (MONITORING / "dashboard.json").read_text().replace("$__rate_interval", "5m")
    queries = [it["expr"] for panel in json.loads(text)["panels"] for it in panel["targets"]]
    rules = [{"record": f"query_{place}", "expr": query} for place, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    output("promtool", "check", "rules", tmp_path / "rules.yml")


class Model(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        choice = {"message": {"role": "assistant", "content": "Hello."}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 1, "completion_tokens": 1}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"index": 0, **choice}], "usage": usage}).encode())


def fetch(port, path, body=None):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    headers = {"content-type": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", body, headers)
    with contextlib.suppress(OSError), direct.open(request, timeout=PATIENCE) as reply:
        return reply.read().decode()
    return None


@pytest.fixture
def upstream():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_binary_has_each_metric_that_is_watched(tmp_path, upstream):
    (proxy, admin), log, data = free_ports(2), tmp_path / "log", f"--data-dir={tmp_path / 'data'}"
    addresses = [f"--listen=127.0.0.1:{proxy}", f"--admin-listen=127.0.0.1:{admin}"]
    with running([BINARY, "serve", f"--upstream={upstream}", data, *addresses], log) as process:
        wait_until(lambda: fetch(admin, "/readyz") is not None, process, log)
        # A metric with labels appears once it has counted something.
        call = {"model": "m", "messages": [{"role": "user", "content": "Hello?"}]}
        assert fetch(proxy, "/v1/chat/completions", json.dumps(call).encode())
        wait_until(lambda: "calls_recorded_total 1" in fetch(admin, "/metrics"), process, log)
        output(BINARY, "run", "curate", data)
        metrics = fetch(admin, "/metrics")
    text = "".join((MONITORING / name).read_text() for name in ["alerts.yml", "dashboard.json"])
    watched = set(re.findall(r"outrigger_\w+", text))
    assert watched - set(re.findall(r"^outrigger_\w+", metrics, re.M)) == set()
    assert 'outrigger_runs_total{job_name="curate",state="done"} 1' in metrics


@pytest.mark.parametrize("workflow", ["ci.yml", "release.yml"])
def test_actionlint_takes_the_workflow(workflow):
    output("actionlint", REPOSITORY / ".github/workflows" / workflow)


def test_the_chart_and_the_images_have_the_crates_version():
    version = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["package"]["version"]
    files = [*DEPLOY.rglob("*.yaml"), REPOSITORY / "docs/deploy.md"]
    text = "".join(file.read_text() for file in files)
    pattern = r"(?:outrigger(?:-trainer)?:|^(?:appV|v)ersion: )(\d+\.\d+\.\d+)"
    assert set(re.findall(pattern, text, re.M)) == {version}
