"""The files in deploy/: HAProxy's is run as it is, and the others are checked as far as can be."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from collections import Counter

import numpy as np
import pytest
import yaml
from server.wire import eventually
from support.paths import CONCH, LIBRARIES, ROOT, unavailable
from support.server import Server

sys.path.insert(0, str(LIBRARIES / "python"))
DEPLOY, IRIS = ROOT / "deploy", ROOT / "examples/models/iris"
MODELS = {"iris": {name: IRIS / name for name in ("config.pbtxt", "1/xgboost.json")}}


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or unavailable(f"no {name}")


def metrics_of(server):
    with urllib.request.urlopen(f"http://{server.metrics}/metrics") as reply:
        return reply.read().decode()


def successes(server):
    return float(re.search(r"^nv_inference_request_success\S+ (\S+)", metrics_of(server), re.M)[1])


@contextlib.contextmanager
def haproxy(replicas):
    """It is handed its two sockets, so no port is ever free for another test to take."""
    with (
        socket.create_server(("127.0.0.1", 0)) as http,
        socket.create_server(("127.0.0.1", 0)) as grpc,
    ):
        variables = {"CONCH_HTTP": f"fd@{http.fileno()}", "CONCH_GRPC": f"fd@{grpc.fileno()}"}
        for number, replica in enumerate(replicas, 1):
            variables |= {
                f"CONCH_HTTP_{number}": replica.http,
                f"CONCH_GRPC_{number}": replica.grpc,
            }
        command = [program("haproxy"), "-db", "-f", DEPLOY / "haproxy.cfg"]
        sockets = http.fileno(), grpc.fileno()
        with subprocess.Popen(command, env=os.environ | variables, pass_fds=sockets) as process:
            try:
                yield [
                    f"{name}://127.0.0.1:{each.getsockname()[1]}"
                    for name, each in (("http", http), ("grpc", grpc))
                ]
            finally:
                process.kill()


def test_no_call_is_lost_when_a_replica_is_killed_and_another_restarted():
    import conch

    rows = np.random.default_rng(0).uniform(0, 7, (2000, 4)).astype(np.float32)
    expected = conch.load(IRIS)(rows)
    answered, failures, stopping = Counter(), [], threading.Event()

    def load(url, count):
        try:
            with conch.Client("iris", url, timeout=20) as client:
                while not stopping.is_set():
                    assert np.array_equal(client(rows[:count]), expected[:count])
                    answered[url, count] += 1
        except Exception as error:
            failures.append(error)

    def go_on():
        before = answered.copy()
        eventually(
            lambda: (
                failures
                or (
                    len(answered) == 6
                    and min((answered - before).get(key, 0) for key in answered.copy()) > 50
                )
            )
        )

    with contextlib.ExitStack() as stack:

        def start(*flags):
            return stack.enter_context(
                Server(MODELS, "--allow-client-shm=false", "--threads=1", *flags)
            )

        killed, restarted, _ = replicas = [start() for _ in range(3)]
        urls = stack.enter_context(haproxy(replicas))
        threads = [
            threading.Thread(target=load, args=[url, count])
            for url in urls
            for count in (1, 64, 2000)
        ]
        for thread in threads:
            thread.start()
            stack.callback(thread.join)
        stack.callback(stopping.set)
        go_on()
        assert all(map(successes, replicas)), failures
        killed.process.send_signal(signal.SIGKILL)
        killed.stop = lambda: killed.process.wait() + signal.SIGKILL
        go_on()
        assert restarted.stop() == 0
        go_on()
        again = Server(
            MODELS,
            "--allow-client-shm=false",
            *(f"--{name}-port={port}" for name, port in restarted.ports.items()),
        )
        with again:
            eventually(lambda: failures or successes(again) > 50)
            time.sleep(0.2)
            stopping.set()
        with urllib.request.urlopen(f"{urls[0]}/v2/health/ready") as reply:
            assert reply.status == 200
    assert not failures


def refuses_shared_memory(server):
    route = f"http://{server.http}/v2/systemsharedmemory/region/r/register"
    with pytest.raises(urllib.error.HTTPError) as refusal:
        urllib.request.urlopen(route, b'{"key": "/conch-test-absent", "byte_size": 8}')
    return b"not allowed" in refusal.value.read()


def test_the_images_command_serves_and_not_as_root():
    text = (DEPLOY / "Containerfile").read_text()
    program, _, *flags = json.loads(re.search(r"^CMD (.*)", text, re.MULTILINE)[1])
    assert f"/opt/tritonserver/bin/{program}" in text
    assert int(re.findall(r"^USER (\d+)", text, re.MULTILINE)[-1]) > 0
    with Server(MODELS, *flags) as server:
        assert refuses_shared_memory(server)


def test_the_unit_is_valid_and_its_command_serves(tmp_path):
    text = (DEPLOY / "conch@.service").read_text().replace("/usr/local/bin/conch", str(CONCH))
    words = re.search(r"ExecStart=(.*)", text.replace("\\\n", " "))[1].split()
    flags = [word for word in words[2:] if "$" not in word and "%" not in word]
    with Server(MODELS, *flags) as server:
        assert successes(server) == 0 and refuses_shared_memory(server)
    if not shutil.which("systemd-analyze"):
        pytest.skip("this machine has no systemd")
    (tmp_path / "conch@.service").write_text(text)
    command = ["systemd-analyze", "verify", "--man=no", tmp_path / "conch@1.service"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "conch@" not in done.stderr, done.stderr


def test_the_manifests_name_flags_routes_and_metrics_that_exist():
    deployment, *_, scaler = yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    [rule] = yaml.safe_load((DEPLOY / "prometheus-adapter.yaml").read_text())["rules"]["custom"]
    assert scaler["spec"]["metrics"][0]["pods"]["metric"]["name"] == rule["name"]["as"]
    with Server(MODELS, *container["args"][2:]) as server:
        assert refuses_shared_memory(server)
        for probe in "startupProbe", "readinessProbe", "livenessProbe":
            path = container[probe]["httpGet"]["path"]
            with urllib.request.urlopen(f"http://{server.http}{path}") as reply:
                assert reply.status == 200
        for metric in re.findall(r"nv_\w+", rule["metricsQuery"]):
            assert f"# TYPE {metric} counter" in metrics_of(server)


@pytest.mark.full
def test_the_manifests_fit_kubernetes_schemas():
    import kubernetes_validate

    for manifest in yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()):
        kubernetes_validate.validate(manifest, "1.32", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(manifest | {"spec": {"replicas": 1}}, "1.32", strict=True)
