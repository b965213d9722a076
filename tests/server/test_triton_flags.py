"""The program under the name `tritonserver`, with the command lines of Triton's users."""

import re
import signal
import subprocess

import pytest
from server.wire import ask, head, probe_server
from support.onnx_graphs import IDENTITY, model
from support.paths import CONCH_WITH_PROBE
from support.server import FREE_PORTS, PATIENCE, probe_config, write_repository

LOOPBACK = [f"--{port}-address=127.0.0.1" for port in ("http", "grpc", "metrics")]
HONOURED = """
    --id=one --exit-timeout-secs 5 --exit-on-error=on --strict-readiness=1
    --strict-model-config=false --disable-auto-complete-config --model-config-name=big
    --model-control-mode=EXPLICIT --load-model m --repository-poll-secs=3
    --model-load-thread-count=2 --allow-http=true --allow-grpc true --allow-metrics=True
    --reuse-http-port=0 --reuse-grpc-port=off --http-max-input-size=1000000
    --grpc-use-ssl=false --grpc-use-ssl-mutual=false --http-restricted-api=logging:key=value
    --grpc-restricted-protocol=trace:key=value --log-verbose=1 --log-info=true --log-warning=true
    --log-error=true --log-format=default --trace-config level=OFF
    --backend-config=default-max-batch-size=8 --backend-config=python,shm-region-prefix-name=p
    --cache-config=local,size=1048576 --response-cache-byte-size=1048576 --allow-client-shm=true
    --allow-cpu-metrics=false --metrics-config summary_latencies=true
    --grpc-keepalive-time=10000 --grpc-keepalive-timeout=5000
    --grpc-keepalive-permit-without-calls=true --grpc-max-connection-age=60000
    --grpc-max-connection-age-grace=1000 --grpc-http2-max-ping-strikes=2
    --grpc-http2-min-recv-ping-interval-without-data=5000
""".split()  # noqa: SIM905
NOTED = """
    --http-thread-count=8 --grpc-infer-thread-count=2 --grpc-infer-allocation-pool-size=8
    --grpc-infer-response-compression-level=high --grpc-max-response-pool-size=4
    --grpc-http2-max-pings-without-data=2 --pinned-memory-pool-byte-size=268435456
    --cuda-memory-pool-byte-size=0:67108864 --backend-directory=/opt/backends
    --repoagent-directory=/opt/agents --allow-gpu-metrics=false --metrics-interval-ms=500
    --rate-limit=off --allow-sagemaker=false --model-load-retry-count=1
    --http-header-forward-pattern=.*
""".split()  # noqa: SIM905


@pytest.fixture
def command(tmp_path):
    (tmp_path / "tritonserver").symlink_to(CONCH_WITH_PROBE)
    repository = write_repository(tmp_path / "models", {"m": probe_config()})
    # As NVIDIA's own launch scripts shorten it.
    return [tmp_path / "tritonserver", f"--model-repo={repository}", *FREE_PORTS, *LOOPBACK]


def test_it_takes_tritons_flags_and_prints_the_lines_that_scripts_wait_for(command):
    log = ""
    with subprocess.Popen([*command, *HONOURED, *NOTED], stderr=subprocess.PIPE, text=True) as run:
        for line in run.stderr:
            log += line
            if "Started Metrics Service at" in line:
                run.send_signal(signal.SIGINT)
    assert run.returncode == 0, log
    lines = r"successfully loaded 'm'.*\| m +\| 1 +\| READY +\|.*Started GRPC.*Started HTTPService"
    assert re.search(lines, log, re.DOTALL)
    noted = re.findall(r"\] (--\S+) has no effect: ", log)
    assert sorted(noted) == sorted(flag.split("=")[0] for flag in NOTED)


def max_batch_size(server, name):
    return ask(server, head("GET", f"/v2/models/{name}/config")).document["max_batch_size"]


def test_flags_choose_the_repositories_and_the_configs(tmp_path):
    sizes = {"config.pbtxt": 2, "configs/big.pbtxt": 16}
    files = {name: probe_config(max_batch_size=size) for name, size in sizes.items()}
    models = {"both": files | {"1/.keep": ""}, "usual": probe_config(max_batch_size=3)}
    other = write_repository(tmp_path, {"bare": model(IDENTITY)})
    flags = [f"--model-store={other}", "--model-config-name=big"]
    with probe_server(models, *flags, "--backend-config=default-max-batch-size=9") as server:
        assert [max_batch_size(server, name) for name in ("both", "usual", "bare")] == [16, 3, 9]


@pytest.mark.parametrize("flag", ["--disable-auto-complete-config", "--strict-model-config=true"])
def test_a_flag_makes_configs_necessary(flag):
    models = {"bare": model(IDENTITY), "m": probe_config()}
    with probe_server(models, flag, "--exit-on-error=false") as server:
        assert re.search(r"\| bare .*\| UNAVAILABLE: .*config", server.log)
        assert re.search(r"\| m .*\| READY", server.log)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--model-store=s3://bucket/models"], "copy it with `aws s3 sync`"),
        (["--model-store=gs://bucket/models"], "Mount the bucket with `gcsfuse`"),
        (["--model-store=as://account/models"], "conch reads only local folders"),
        (["--load-model=m"], "needs --model-control-mode=explicit"),
        (["--model-control-mode=explicit", "--load-model=*", "--load-model=m"], "cannot go with"),
        (["--model-control-mode=explicit", "--load-model=n"], "there is no model 'n'"),
        (["--cache-config=redis,port=6379"], "local,size=BYTES"),
        (["--allow-sagemaker=true"], "no SageMaker port"),
        (["--model-=x"], "unknown flag"),
    ],
)
def test_what_it_cannot_do_ends_it_with_the_reason(command, flags, words):
    result = subprocess.run([*command, *flags], capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 1 and words in result.stderr
