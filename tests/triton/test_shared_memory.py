"""System shared memory, as tritonclient uses it."""

import fcntl
import json
import mmap
import os
import resource
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc as grpc
import tritonclient.http as http
from server.wire import (
    MIB,
    Http,
    ask,
    eventually,
    json_request,
    metric,
    post,
    wait_until_nothing_in_flight,
)
from support import onnx_cases
from support.paths import CONCH_WITH_PROBE
from support.server import Server, probe_config
from tritonclient.utils import (
    InferenceServerException,
    deserialize_bytes_tensor,
    np_to_triton_dtype,
    serialize_byte_tensor,
)

PAIR = """
input { name: "IN2" data_type: TYPE_INT32 dims: [-1] }
output { name: "OUT2" data_type: TYPE_INT32 dims: [-1] }
"""
BATCHER = "dynamic_batching { max_queue_delay_microseconds: 500 }"
MODELS = {
    "echo": probe_config(),
    "matrix": probe_config(dims="-1, -1"),
    "pair": probe_config(extra=PAIR),
    "late": probe_config(mode="late", delay_us=300_000),
    "device": probe_config(mode="device"),
    "batched": probe_config(max_batch_size=8, extra=BATCHER),
    "strings": probe_config(data_type="TYPE_STRING"),
}


class Peer:
    """A client of either protocol."""

    def __init__(self, server, module):
        self.server, self.module = server, module
        self.client = module.InferenceServerClient(server.http if module is http else server.grpc)

    def status(self, name=""):
        if self.module is http:
            return self.client.get_system_shared_memory_status(name)
        regions = self.client.get_system_shared_memory_status(name).regions
        fields = ("name", "key", "offset", "byte_size")
        return [{f: getattr(regions[key], f) for f in fields} for key in sorted(regions)]

    def infer(self, model, region, shape, source, target, datatype="INT32"):
        """`source` and `target` are (size, offset)."""
        given = self.module.InferInput("IN", shape, datatype)
        given.set_shared_memory(region.name, *source)
        wanted = self.module.InferRequestedOutput("OUT")
        wanted.set_shared_memory(region.name, *target)
        return self.client.infer(model, [given], outputs=[wanted])


@pytest.fixture(params=[http, grpc], ids=["http", "grpc"])
def peer(request, server):
    peer = Peer(server, request.param)
    yield peer
    peer.client.unregister_system_shared_memory()
    peer.client.close()


class Region:
    def __init__(self, size, prefix="test"):
        self.name = f"{prefix}-{uuid.uuid4().hex}"
        self.path = Path("/dev/shm") / self.name
        self.path.write_bytes(b"\xee" * size)
        with self.path.open("r+b") as file:
            self.bytes = mmap.mmap(file.fileno(), size)

    def put(self, offset, array):
        self.bytes[offset : offset + array.nbytes] = array.tobytes()

    def get(self, offset, count):
        return np.frombuffer(self.bytes[offset : offset + 4 * count], np.int32)


@contextmanager
def registered(peer, size=1 << 16, offset=0):
    region = Region(size)
    try:
        peer.client.register_system_shared_memory(
            region.name, f"/{region.name}", size - offset, offset
        )
        yield region
    finally:
        region.path.unlink(missing_ok=True)


def is_mapped(server, region):
    return region.name in Path(f"/proc/{server.process.pid}/maps").read_text()


def test_regions_are_listed_and_unregistered(peer):
    with registered(peer, 8192, 100) as one, registered(peer) as other:
        facts = {"name": one.name, "key": f"/{one.name}", "offset": 100, "byte_size": 8092}
        assert peer.status(one.name) == [facts]
        assert len(peer.status()) == 2
        with pytest.raises(InferenceServerException, match="already in manager"):
            peer.client.register_system_shared_memory(one.name, other.name, 8)
        peer.client.unregister_system_shared_memory(one.name)
        peer.client.unregister_system_shared_memory("never registered")
        assert [region["name"] for region in peer.status()] == [other.name]
        assert not is_mapped(peer.server, one)
        with pytest.raises(InferenceServerException, match="Unable to find"):
            peer.status(one.name)
        assert one.path.exists()


def test_a_wrong_key_or_size_is_refused(peer):
    with registered(peer, 4096) as region:
        for key, size, offset, message in [
            (region.name + "x", 1, 0, "Unable to open"),
            ("a/b", 1, 0, "not a shared memory key"),
            (region.name, 4097, 0, "has 4096 bytes"),
            (region.name, 2**64 - 1, 2, "has 4096 bytes"),
        ]:
            with pytest.raises(InferenceServerException, match=message):
                peer.client.register_system_shared_memory("other", key, size, offset)


@pytest.mark.parametrize("model", ["echo", "device"])
@pytest.mark.parametrize(("source", "target"), [(0, 4096), (1, 4099), (64, 64), (64, 68)])
def test_values_travel_whatever_their_alignment_or_overlap(peer, model, source, target):
    values = np.arange(500, dtype=np.int32)
    with registered(peer, offset=8) as region:
        region.put(8 + source, values)
        result = peer.infer(model, region, [500], (2000, source), (2400, target))
        assert np.array_equal(region.get(8 + target, 500), values)
        assert region.bytes[8 + target + 2000] == 0xEE
    output = result.get_output("OUT")
    if peer.module is http:
        assert output == {"name": "OUT", "datatype": "INT32", "shape": [500]}
    else:
        assert output.shape == [500] and result.get_response().raw_output_contents == [b""]


def test_tensors_in_and_out_of_shared_memory_mix(peer):
    first, second = np.int32([1, 2, 3]), np.int32([7, 8])
    with registered(peer) as region:
        region.put(0, first)
        inputs = [
            peer.module.InferInput("IN", [3], "INT32"),
            peer.module.InferInput("IN2", [2], "INT32"),
        ]
        inputs[0].set_shared_memory(region.name, 12)
        inputs[1].set_data_from_numpy(second)
        outputs = [peer.module.InferRequestedOutput(name) for name in ("OUT2", "OUT")]
        outputs[0].set_shared_memory(region.name, 8, 100)
        result = peer.client.infer("pair", inputs, outputs=outputs)
        assert np.array_equal(result.as_numpy("OUT"), first)
        assert np.array_equal(region.get(100, 2), second)


def test_strings_travel_and_their_lengths_are_checked(peer):
    raw = serialize_byte_tensor(np.array([b"ab", b"", b"\0\xff"], object)).item()
    with registered(peer) as region:
        region.bytes[: len(raw)] = raw
        peer.infer("strings", region, [3], (len(raw), 0), (100, 1000), "BYTES")
        assert region.bytes[1000 : 1000 + len(raw)] == raw
        region.bytes[3] = 0x7F
        with pytest.raises(InferenceServerException, match="expected 3 string elements"):
            peer.infer("strings", region, [3], (len(raw), 0), (100, 1000), "BYTES")


@pytest.mark.parametrize(("model", "shape"), [("echo", [0]), ("matrix", [2, 0])])
def test_an_empty_tensor_may_lie_at_the_very_end(peer, model, shape):
    with registered(peer, 4096) as region:
        output = peer.infer(model, region, shape, (0, 4096), (0, 4096)).get_output("OUT")
    assert (output["shape"] if peer.module is http else output.shape) == shape


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ((16, 4084), (16, 0), "input 'IN': Invalid offset"),
        ((16, 0), (16, 4097), "output 'OUT': Invalid offset"),
        ((2**63 - 1, 2**63 - 1), (16, 0), "Invalid offset"),
        ((16, -4), (16, 0), "not negative"),
        ((12, 0), (16, 64), "expected 16 bytes"),
        ((16, 0), (15, 64), "has 16 bytes, but the memory given for it holds 15"),
    ],
)
def test_a_span_must_lie_in_its_region_and_fit(peer, source, target, message):
    with registered(peer, 4096) as region:
        with pytest.raises(InferenceServerException, match=message):
            peer.infer("echo", region, [4], source, target)
        assert region.bytes[:] == b"\xee" * 4096


def infer_meanwhile(pool, peer, region):
    def call():
        own = Peer(peer.server, peer.module)
        with own.client:
            return own.infer("late", region, [4], (16, 0), (16, 8192))

    region.put(0, np.int32([1, 2, 3, 4]))
    region.put(8192, np.int32([0]))
    pending = pool.submit(call)
    eventually(lambda: region.bytes[8192] != 0)  # the probe spoils its output as it starts
    return pending


def test_a_region_outlasts_its_name_while_in_use(peer):
    with registered(peer) as region, ThreadPoolExecutor(1) as pool:
        pending = infer_meanwhile(pool, peer, region)
        region.path.unlink()
        peer.client.unregister_system_shared_memory(region.name)
        pending.result()
        assert region.get(8192, 4).tolist() == [1, 2, 3, 4]
        eventually(lambda: not is_mapped(peer.server, region))
        with pytest.raises(InferenceServerException, match="Unable to find"):
            peer.infer("echo", region, [4], (16, 0), (16, 64))


def test_a_shrunk_region_fails_its_requests_and_no_others(peer):
    with registered(peer) as region, registered(peer) as sound:
        os.truncate(region.path, 4096)
        for source in (8192, 0):  # once broken, always
            with pytest.raises(InferenceServerException, match="has shrunk"):
                peer.infer("echo", region, [4], (16, source), (16, 64))
        sound.put(0, np.int32([5]))
        peer.infer("echo", sound, [1], (4, 0), (4, 64))
        assert sound.get(64, 1) == 5


def test_a_region_may_shrink_while_a_model_is_using_it(peer):
    with registered(peer) as region, ThreadPoolExecutor(1) as pool:
        pending = infer_meanwhile(pool, peer, region)
        os.truncate(region.path, 0)
        try:
            pending.result()
        except InferenceServerException as error:
            assert "has shrunk" in str(error)
        else:  # the machine was so busy that the model finished first
            with pytest.raises(InferenceServerException, match="has shrunk"):
                peer.infer("echo", region, [4], (16, 0), (16, 64))


def test_one_region_serves_many_threads_and_their_batches(peer):
    def work(thread):
        own = Peer(peer.server, peer.module)
        with own.client:
            for call in range(40):
                values = np.arange(6, dtype=np.int32) + 1000 * thread + call
                region.put(128 * thread, values)
                own.infer("batched", region, [2, 3], (24, 128 * thread), (24, 128 * thread + 64))
                assert np.array_equal(region.get(128 * thread + 64, 6), values)

    with registered(peer) as region, ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.parametrize("module", [http, grpc], ids=["http", "grpc"])
def test_it_can_be_turned_off(module):
    with Server(MODELS, "--allow-client-shm=false", program=CONCH_WITH_PROBE) as closed:
        peer = Peer(closed, module)
        with peer.client:
            with (
                pytest.raises(InferenceServerException, match="--allow-client-shm"),
                registered(peer),
            ):
                pass
            assert peer.status() == []


def test_regions_that_are_kept_open_leave_descriptors_for_connections():
    with Server(MODELS, "--threads=2", program=CONCH_WITH_PROBE) as own, ExitStack() as stack:
        resource.prlimit(own.process.pid, resource.RLIMIT_NOFILE, (128, 128))
        client = stack.enter_context(http.InferenceServerClient(own.http))
        region = Region(8, prefix="conch")
        stack.callback(region.path.unlink)
        fcntl.flock(
            stack.enter_context(region.path.open()), fcntl.LOCK_EX
        )  # as conch's client does
        with pytest.raises(InferenceServerException, match="too few descriptors"):
            for number in range(128):
                client.register_system_shared_memory(str(number), region.name, 8)
        assert ask(own, json_request("echo", [1])).values == [1]


def test_small_requests_with_large_unread_responses_cannot_fill_the_memory():
    in_eights = "dynamic_batching { max_queue_delay_microseconds: 30000000 }"
    models = {"echo": probe_config(), "wide": probe_config(max_batch_size=8, extra=in_eights)}
    size = 24 * MIB
    with ExitStack() as stack:
        limited = stack.enter_context(
            Server(
                models, "--threads=2", f"--max-bytes-in-flight={16 * MIB}", program=CONCH_WITH_PROBE
            )
        )
        peer = Peer(limited, http)
        stack.enter_context(peer.client)
        region = stack.enter_context(registered(peer, size))
        span = {"shared_memory_region": region.name, "shared_memory_byte_size": size}
        given = {"name": "IN", "datatype": "INT32", "shape": [1, size // 4], "parameters": span}
        body = json.dumps({"inputs": [given], "parameters": {"binary_data_output": True}})
        clients = [stack.enter_context(Http(limited, receive_buffer=4096)) for _ in range(8)]
        for client in clients:
            client.send(post("wide", body.encode()))
        assert {client.input.read(12)[-3:] for client in clients} == {b"200", b"503"}
        assert metric(limited, "conch_bytes_in_flight") < 5 * size
        for client in clients:
            client.reset()
        wait_until_nothing_in_flight(limited)
        assert ask(limited, json_request("echo", [1])).values == [1]


@pytest.fixture(scope="module")
def onnx_server(shared_data):
    with Server(onnx_cases.stateless_models(shared_data)) as running:
        yield running


def raw_bytes(array):
    return serialize_byte_tensor(array).item() if array.dtype == object else array.tobytes()


@pytest.mark.parametrize("module", [http, grpc], ids=["http", "grpc"])
@pytest.mark.parametrize("model", onnx_cases.STATELESS)
def test_onnx_models_give_onnx_runtimes_results(shared_data, onnx_server, model, module):
    arrays = onnx_cases.make_inputs(model)
    expected = onnx_cases.reference(onnx_cases.repository(shared_data) / model, arrays)
    peer = Peer(onnx_server, module)
    with peer.client, registered(peer, 1 << 20) as region:
        inputs, outputs, places, end = [], [], {}, 0
        for name, array in arrays.items():  # end to end and unaligned, as CMS lays them
            raw = raw_bytes(array)
            region.bytes[end : end + len(raw)] = raw
            inputs.append(
                module.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
            )
            inputs[-1].set_shared_memory(region.name, len(raw), end)
            end += len(raw)
        for name, array in expected.items():
            places[name] = slice(end, end + len(raw_bytes(array)))
            outputs.append(module.InferRequestedOutput(name))
            outputs[-1].set_shared_memory(region.name, places[name].stop - end, end)
            end = places[name].stop
        peer.client.infer(model, inputs, outputs=outputs)
        actual = {}
        for name, like in expected.items():
            raw = region.bytes[places[name]]
            flat = (
                deserialize_bytes_tensor(raw)
                if like.dtype == object
                else np.frombuffer(raw, like.dtype)
            )
            actual[name] = flat.reshape(like.shape)
    onnx_cases.assert_same(actual, expected)
