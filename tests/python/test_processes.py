"""Servers and clients, forks, Ctrl-C and generation."""

import pickle
import signal
import socket
import subprocess
import sys
import threading
import time

import conch
import numpy as np
import psutil
import pytest
from support.llm_models import tiny_model
from support.onnx_graphs import SLOW, parse
from support.paths import CONCH
from support.server import write_repository

ROWS = np.random.default_rng(0).uniform(0, 7, (50, 4)).astype(np.float32)


@pytest.fixture(scope="module")
def llm(tmp_path_factory):
    return tiny_model().write_folder(tmp_path_factory.mktemp("llm"))


@pytest.fixture
def repository(tmp_path, models):
    for name in "iris", "hcal":
        (write_repository(tmp_path / "models", {}) / name).symlink_to(models / name)
    return tmp_path / "models"


def test_a_client_goes_from_server_to_fallback(repository, caplog):
    expected = conch.load(repository / "iris")(ROWS)
    with conch.Server(repository, threads=1) as server:
        urls = server.grpc, server.http
        clients = [conch.Client("iris", url, fallback=repository, attempts=1) for url in urls]
        alone = conch.Client("iris", urls, attempts=1)
        for client, url in zip(clients, urls, strict=True):
            outputs, origin = client.run(ROWS, {"priority": 0})
            assert np.array_equal(outputs["output__0"], expected) and origin.server == url
        with pytest.raises(conch.Error, match="rose"):
            conch.Client("rose", urls)
    for client in clients:
        assert np.array_equal(client(ROWS), expected) and client.run(ROWS).origin.server is None
    assert urls[0] in caplog.text
    with pytest.raises(ConnectionError):
        alone(ROWS)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(alone)


def test_events_on_a_server_give_the_same_bits(repository):
    events = conch.simulate(4, pileup=2, detectors=["hcal"])
    with conch.Server(repository) as server, conch.Client("hcal", server.grpc) as client:
        assert conch.compare(client(events), conch.load(repository / "hcal")(events))
        only = conch.Client("hcal", server.grpc, outputs="HcalHit_energy")(events)
        assert only.tolist() == client(events).HcalHit.energy.tolist()


def test_a_switch_may_be_text(python, repository):
    script = (
        "import conch, signal, sys; signal.alarm(20)\n"
        "print(conch.Server(sys.argv[1], allow_http='false', grpc_use_ssl='0').grpc)"
    )
    assert python("-c", script, repository).stdout.startswith("grpc://")


def test_a_server_that_cannot_start_says_why(tmp_path, repository):
    with pytest.raises(conch.Error, match="absent"):
        conch.Server(tmp_path / "absent")
    with pytest.raises(conch.Error, match="--colour"):
        conch.Server(repository, colour=1)
    with pytest.raises(ValueError, match="logger"):
        conch.Server(repository, log_file=tmp_path / "log")


def test_a_call_works_while_python_exits(python, models):
    script = f"""import conch, numpy
class Last:
    def __del__(self):
        print(self.model(self.rows).shape)
last = Last()
last.rows = numpy.ones((1, 4), 'f4')
last.model = conch.load({str(models / "iris")!r})"""
    assert python("-c", script).stdout == "(1, 3)\n"


def test_a_server_ends_with_a_python_that_is_killed(python, repository):
    script = f"""import conch, os
server = conch.Server({str(repository)!r})
print(server._process.pid, flush=True)
os.kill(os.getpid(), 9)"""
    process = int(python("-c", script, status=-9).stdout)
    for _ in range(200):
        try:
            if psutil.Process(process).status() == psutil.STATUS_ZOMBIE:
                return
        except psutil.NoSuchProcess:
            return
        time.sleep(0.05)
    pytest.fail("the server is still there")


def test_a_silent_server_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(conch.Error):
        conch.Client("iris", f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.1, attempts=1)


FORKING = """
import conch, os, sys, threading, traceback, warnings, numpy as np
warnings.simplefilter("ignore")
models, llm = sys.argv[1:]
rows = np.random.default_rng(0).uniform(0, 7, (200_000, 4)).astype(np.float32)

def in_a_child(check):
    if not (child := os.fork()):
        try:
            check()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

def refused(call, words):
    try:
        call()
    except conch.Error as error:
        assert words in str(error), error
    else:
        raise AssertionError("it was not refused")
"""


def test_cpu_models_go_on_after_a_fork_amid_calls(python, models, llm, tmp_path):
    text = "(float[n, 4] x) => (float[n, 4] y) { y = Softmax(x) }"
    (tmp_path / "graph.onnx").write_bytes(parse(text).SerializeToString())
    script = """
iris, hlt = conch.load(f"{models}/iris", device="cpu", threads=3), conch.load(f"{models}/hlt")
graph, generator = conch.load("graph.onnx", threads=2), conch.Generator(llm, threads=2)
events = conch.simulate(3, pileup=1)
def answers():
    reply = generator.generate("Hi", max_new_tokens=4).ids
    return iris(rows).tobytes(), graph(rows).tobytes(), hlt(events).TriggerResults.tolist(), reply
expected = answers()
def keep_busy():
    while busy:
        iris(rows[:20_000])
def check():
    assert answers() == expected
    assert len(os.listdir("/proc/self/task")) > 3
    for each in iris, hlt, graph, generator:
        each.close()
busy = True
(thread := threading.Thread(target=keep_busy)).start()
try:
    for _ in range(4):
        in_a_child(check)
finally:
    busy = False
assert answers() == expected
print("done")"""
    assert python("-c", FORKING + script, models, llm).stdout == "done\n"


def test_devices_clients_and_servers_refuse_a_child(python, models, llm):
    script = """
device = conch.load(f"{models}/iris", device="opencl")
server = conch.Server(models, model_control_mode="explicit", load_model="iris")
client = conch.Client("iris", server.grpc)
expected = device(rows[:9])
generator = conch.Generator(llm, max_new_tokens=1)
generator._submit(threading.Event().wait)  # so that the stream is still under way
stream = generator.stream("Hi")
def check():
    refused(lambda: next(stream), "stayed with the process")
    refused(lambda: device(rows[:9]), "device does not survive a fork")
    refused(lambda: client(rows[:9]), "client does not survive a fork")
    refused(server.stop, "belongs to the process")
    device.close(), client.close()
assert (client(rows[:9]) == expected).all()
in_a_child(check)
assert (client(rows[:9]) == expected).all() and (device(rows[:9]) == expected).all()
server.stop()
print("done")"""
    assert python("-c", FORKING + script, models, llm).stdout == "done\n"


@pytest.mark.parametrize(
    ("before", "endless", "after"),
    [
        (
            "slow = conch.load('slow.onnx'); slow(x=[1.0], turns=1)",
            "slow(x=[1.0], turns=10**12)",
            "slow(x=[1.0], turns=2).item() == 3",
        ),
        (
            "server = conch.Server(models); client = conch.Client('iris', server.grpc)\n"
            "server._process.send_signal(signal.SIGSTOP)",
            "client([[1, 2, 3, 4]])",
            "server._process.send_signal(signal.SIGCONT) or client([[1, 2, 3, 4]]).shape == (1, 3)",
        ),
        (
            "generator = conch.Generator(llm, ignore_eos=True)",
            "while True: generator.generate('Hi', max_new_tokens=900)",
            "len(generator.generate('Hi', max_new_tokens=3).ids) == 3",
        ),
    ],
    ids=["graph", "client", "generator"],
)
def test_ctrl_c_ends_a_call_and_leaves_the_model_usable(
    tmp_path, repository, llm, before, endless, after
):
    (tmp_path / "slow.onnx").write_bytes(parse(SLOW).SerializeToString())
    script = f"""import conch, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
models, llm = sys.argv[1:]
{before}
try:
    print(flush=True)
    {endless}
except KeyboardInterrupt:
    print({after})"""
    command = [sys.executable, "-c", script, repository, llm]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[0] == "True\n" and process.returncode == 0
        finally:
            process.kill()


def test_generation_is_the_programs_whole_or_in_pieces(llm):
    command = [
        CONCH,
        "generate",
        llm,
        "--prompt=Hello",
        "--set=max_new_tokens=40",
        "--set=ignore_eos=true",
    ]
    expected = subprocess.run(command, capture_output=True, check=True).stdout.decode()
    with conch.Generator(llm, ignore_eos=True, max_new_tokens=40) as generator:
        reply = generator.generate("Hello")
        assert reply.text + "\n" == expected and reply.finish_reason == "length"
        assert len(reply.ids) == len(reply.scores) == 40
        stream = generator.stream("Hello")
        pieces = list(stream)
        assert len(pieces) > 5 and "".join(pieces) == reply.text and stream.reply == reply
        assert pickle.loads(pickle.dumps(generator)).generate("Hello") == reply
        assert len(generator.generate([5, 6, 7], max_new_tokens=2).ids) == 2
        with generator.chat():
            assert generator.generate("Hello").ids == reply.ids
            assert generator.generate("Hello").ids != reply.ids
        with pytest.raises(ValueError, match="temperature"):
            list(generator.stream("Hello", temperature="hot"))
        for _ in generator.stream("Hello", max_new_tokens=900):
            break
        assert generator.generate("Hello") == reply
    with pytest.raises(ValueError, match="closed"):
        generator.generate("Hello")


def test_every_item_of_a_list_of_settings_counts(llm):
    generator = conch.Generator(llm, max_new_tokens=30, prefill_config={"THREADS": 1})
    whole = generator.generate("Hi")
    for ids in [whole.ids[2], 0], np.array([0, whole.ids[2]]):
        assert generator.generate("Hi", stop_token_ids=ids).ids == whole.ids[:3]
    letter = next(filter(str.isalpha, whole.text))
    for stop in [letter, "no such text"], letter.encode():
        assert generator.generate("Hi", stop=stop).text == whole.text.partition(letter)[0]
    tools = [{"type": "function", "function": {"name": "f"}}]
    assert generator.generate("Hi", tools=tools, chat_template_kwargs={"think": False}).ids


def test_a_batch_is_not_taken_for_one_prompt(llm):
    generator = conch.Generator(llm, max_new_tokens=2)
    assert generator.generate([[5, 6]]) == generator.generate([5, 6])
    for batch in [[5, 6], [7, 8]], [[5], [6]], [[5, 6], [7]], ["Hi", "Ho"]:
        with pytest.raises(conch.InvalidError, match="one string, or one list"):
            generator.generate(batch)


def test_a_stream_keeps_its_place_among_the_calls(llm):
    with conch.Generator(llm, max_new_tokens=5, threads=1) as generator:
        with generator.chat():
            expected = [generator.generate(text) for text in "ab"]
            with pytest.raises(conch.InvalidError, match="in a chat already"), generator.chat():
                pass
            expected.append(generator.generate("c"))
        with generator.chat():
            found = generator.stream("a"), generator.generate("b"), generator.stream("c")
        alone, ids = generator.generate([5, 6]), [5, 6]
        last = generator.stream(ids)
        ids.clear()
    assert [found[0].reply, found[1], found[2].reply, last.reply] == [*expected, alone]


def test_a_dropped_generator_leaves_no_thread(llm):
    generator = conch.Generator(llm, max_new_tokens=1)
    thread = generator._submit(threading.current_thread).result()
    del generator
    thread.join(20)
    assert not thread.is_alive()


def test_threads_of_a_child_share_one_load_of_a_generator(python, models, llm):
    script = """
generator = conch.Generator(llm, max_new_tokens=20)
expected, load, loads = generator.generate("Hi"), generator._open, []
generator._open = lambda: loads.append(load())
def check():
    streams = [generator.stream("Hi") for _ in range(8)]
    assert [each.reply for each in streams] == [expected] * 8 and len(loads) == 1
in_a_child(check)"""
    python("-c", FORKING + script, models, llm)


def test_python_exits_amid_a_stream(python, llm):
    script = """import conch, signal, sys
signal.alarm(20)
def pieces():
    with conch.Generator(sys.argv[1], ignore_eos=True) as generator, generator.chat():
        yield from generator.stream("Hi", max_new_tokens=1100)
next(unfinished := pieces())"""
    assert not python("-c", script, llm).stderr


def test_python_waits_for_the_librarys_work_before_it_exits(python, llm):
    script = """import atexit, os, signal, sys, time
atexit.register(lambda: print("streamed", stream._job._is_done))  # so it runs after conch's
import conch
signal.alarm(60)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
generator = conch.Generator(sys.argv[1], ignore_eos=True)
def interrupted(hear):
    time.sleep(0.1)
    os.kill(os.getpid(), signal.SIGINT)
    while hear(""):
        time.sleep(0.01)
    time.sleep(0.2)
    print("generated")
generator._prepare = lambda *_: interrupted
try:
    generator.generate("Hi")
except KeyboardInterrupt:
    print("interrupted")
def streamed(hear):
    while hear("piece"):
        time.sleep(0.01)
    time.sleep(0.2)
generator._prepare = lambda *_: streamed
next(stream := generator.stream("Hi"))"""
    assert python("-c", script, llm).stdout == "generated\ninterrupted\nstreamed True\n"


def test_ctrl_c_at_any_point_of_a_wait_leaves_nothing_locked(python):
    script = """import itertools, signal, sys
from conch._waiting import interruptibly
signal.alarm(20)
def interrupt(frame, event, argument):  # Python hears a signal after any call of C code
    if event == "c_return" and next(calls) == chosen:
        raise KeyboardInterrupt
interruptibly(int)
for chosen in range(20):
    calls = itertools.count()
    try:
        sys.setprofile(interrupt)
        interruptibly(int)
        sys.setprofile(None)
    except KeyboardInterrupt:
        pass
    assert interruptibly(lambda: 7) == 7"""
    python("-c", script)


def test_the_program_starts_without_numpy(python):
    done = python("-X", "importtime", "-m", "conch", "--version")
    assert done.stdout.startswith("conch 0.") and "numpy" not in done.stderr
