"""A real kube-apiserver and etcd on loopback. There is no kubelet, so no pod runs."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import time

PATIENCE = 180


def bare_environment(**variables):
    """Without the user's clusters, credentials, proxies or overrides."""
    return {"PATH": os.environ["PATH"], "HOME": "/nonexistent", **variables}


def free_ports(count):
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


@contextlib.contextmanager
def running(command, log):
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=bare_environment()) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process, log):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, log.read_text()[-4000:]
        assert time.monotonic() < deadline, log.read_text()[-4000:]
        time.sleep(0.5)


@contextlib.contextmanager
def cluster(folder):
    """Gives a function that runs kubectl, with objects for its input."""
    client_port, peer_port, port = free_ports(3)
    clients, peers = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
    key, token = folder / "accounts.key", secrets.token_hex()
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    (folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    etcd = [
        "etcd",
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
    ]
    api = [
        "kube-apiserver",
        f"--etcd-servers={clients}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--cert-dir={folder}",
        f"--token-auth-file={folder / 'tokens.csv'}",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-account-issuer=https://example.com",
        "--service-cluster-ip-range=10.0.0.0/24",
        # No controller makes the default account.
        "--disable-admission-plugins=ServiceAccount",
    ]

    def kubectl(*words, objects=()):
        server = [f"--server=https://127.0.0.1:{port}", f"--token={token}"]
        return subprocess.run(
            ["kubectl", *server, f"--certificate-authority={folder / 'apiserver.crt'}", *words],
            input=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}),
            env=bare_environment(HOME=str(folder)),
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    log = folder / "api.log"
    with running(etcd, folder / "etcd.log"), running(api, log) as process:
        wait_until(lambda: kubectl("get", "--raw=/readyz").returncode == 0, process, log)
        yield kubectl
