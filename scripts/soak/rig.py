"""A server to soak: its models, the ways to reach it, and what it holds."""

import contextlib
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from support import onnx_graphs
from support.certificates import Identities
from support.paths import ROOT
from support.server import probe_config

from server import generation, wire

IRIS = ROOT / "examples" / "models" / "iris"
# These answer OUT = IN, for INT32 of shape [1, N].
COPIERS = ["echo", "batched", "cached", "pipeline", "onnx", "reloaded"]


def copier(extra: str = "", **parameters: object) -> str:
    return str(probe_config(max_batch_size=8, extra=extra, **parameters))


def step(model: str, source: str, target: str) -> str:
    maps = (
        f'input_map {{ key: "IN" value: "{source}" }} output_map {{ key: "OUT" value: "{target}" }}'
    )
    return f'step {{ model_name: "{model}" model_version: -1 {maps} }}'


PIPELINE = copier(
    f"ensemble_scheduling {{ {step('batched', 'IN', 'x')} {step('reloaded', 'x', 'OUT')} }}"
).replace('backend: "probe"', 'platform: "ensemble"')

# OUT is kept as the state, which comes back as PREVIOUS at the next step.
SEQUENCE = probe_config(
    dims="1",
    max_batch_size=4,
    extra="""
    output { name: "PREVIOUS" data_type: TYPE_INT32 dims: [1] }
    sequence_batching {
      max_sequence_idle_microseconds: 2000000
      oldest { max_candidate_sequences: 256 }
      state { input_name: "STATE" output_name: "OUT" data_type: TYPE_INT32 dims: [1]
              initial_state { name: "zero" data_type: TYPE_INT32 dims: [1] zero_data: true } }
    }""",
)
BATCHING = "dynamic_batching { max_queue_delay_microseconds: 500 }"
MODELS = {
    "echo": copier(),
    "batched": copier(BATCHING, mode="late", works_in_flight=4),
    "cached": copier("response_cache { enable: true }"),
    "reloaded": copier(BATCHING, mode="late"),
    "pipeline": PIPELINE,
    "onnx": onnx_graphs.model("(int32[b, n] IN) => (int32[b, n] OUT) { OUT = Identity(IN) }"),
    "fleeting": copier(mode="late"),
    "slow": copier("instance_group { count: 1 }", mode="late", delay_us=3000),
    "stream": probe_config(mode="stream", works_in_flight=8),
    "sequence": SEQUENCE,
    "fleeting_sequence": SEQUENCE,
    "iris": {name: IRIS / name for name in ("config.pbtxt", "1/xgboost.json")},
}
PROMPTS, TOKENS = ["A", "A conch", "A conch " * 20, "Ünï"], 20
FLAGS = ["--threads=2", "--model-control-mode=explicit", "--load-model=*", "--log-info=true"]
FLAGS += ["--cache-config=local,size=1000000", "--grpc-max-connection-age=1500"]


@dataclass
class Rig:
    server: Any
    ids: Identities | None  # with them, both ports have mutual TLS

    def __post_init__(self) -> None:
        self._tls = self.ids and self.ids.root.trusted(self.ids.client)
        self.descriptors: int = wire.descriptors(self.server)
        self.stories = {prompt: self._tell(prompt) for prompt in PROMPTS}

    def _tell(self, prompt: str) -> str:
        """What the language model says to a prompt while nothing else runs."""
        with self.http() as client:
            request = generation.post_json(
                "/v2/models/llm/generate", generation.greedy(TOKENS, prompt)
            )
            return str(client.ask(request).document["text_output"])

    def http(self) -> Any:
        return wire.Http(self.server, tls=self._tls)

    def http2(self) -> Any:
        return wire.Http2(self.server, tls=self._tls)

    def channel(self) -> Any:
        if not self.ids:
            return wire.channel(self.server)
        files = self.ids.root.certificate, self.ids.client.key, self.ids.client.certificate
        credentials = grpc.ssl_channel_credentials(*(file.read_bytes() for file in files))
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        return grpc.secure_channel(self.server.grpc, credentials, options)

    def client_flags(self, protocol: str) -> list[str]:
        """For conch's own client."""
        flags = [f"--server={protocol}{'s' * bool(self.ids)}://{getattr(self.server, protocol)}"]
        if self.ids:
            flags += [f"--root-cert={self.ids.root.certificate}"]
            flags += [f"--client-cert={self.ids.client.certificate}"]
            flags += [f"--client-key={self.ids.client.key}"]
        return flags

    def cpu_seconds(self) -> float:
        return time.clock_gettime(~self.server.process.pid << 3 | 2)  # as clock_getcpuclockid gives

    def settle(self) -> None:
        """Waits until it holds nothing of any client's."""
        wire.wait_until_nothing_in_flight(self.server)
        with self.http() as client:
            regions = wire.head("GET", "/v2/systemsharedmemory/status")
            wire.eventually(lambda: json.loads(client.ask(regions).body) == [])
        wire.eventually(lambda: wire.descriptors(self.server) == self.descriptors)


@contextlib.contextmanager
def started(language_model: Path, ids: Identities | None) -> Iterator[Rig]:
    models = MODELS | {"llm": generation.llm(language_model, SLOTS=2)}
    with wire.probe_server(models, *FLAGS, *(ids.server.flags(ids.root) if ids else [])) as server:
        yield Rig(server, ids)
