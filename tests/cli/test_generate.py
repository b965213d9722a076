"""conch generate and conch chat."""

import re
import subprocess

import pytest
from support.generator import Generator
from support.llm_models import tiny_model
from support.paths import CONCH

SHORT = ["--max-new-tokens", "12", "--set", "ignore_eos=YES"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_model().write_folder(tmp_path_factory.mktemp("repository") / "tiny" / "1")


@pytest.fixture
def generator(folder):
    return Generator(folder, max_new_tokens=12, ignore_eos=True)


def talk(*words, typed=b"", status=0):
    done = subprocess.run([CONCH, *words], input=typed, capture_output=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout.decode(), done.stderr.decode()


def test_the_reply_alone_is_printed(folder, generator):
    command = ["generate", folder, *SHORT, "--prompt", "Why?"]
    assert talk(*command) == (generator("Why?").text + "\n", "")
    assert talk(*command, "--raw")[0] == generator("Why?", apply_chat_template=False).text + "\n"
    sampled = generator("Why?", temperature=2, top_k=9, seed=3).text
    assert talk(*command, "--temperature=2", "--top-k=9", "--seed=3")[0] == sampled + "\n"
    assert re.search(r"finish reason +length\n.*\nreply +12 tokens", talk(*command, "--metrics")[1])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_prompt_can_come_from_standard_input(folder, generator, encoding):
    printed, _ = talk("generate", folder, *SHORT, typed="Où?\r\nQuand?\r\n".encode(encoding))
    assert printed == generator("Où?\nQuand?").text + "\n"


def test_it_is_greedy_even_if_the_model_would_sample(tmp_path, generator):
    folder = tiny_model().write_folder(tmp_path)
    (folder / "generation_config.json").write_text('{"do_sample": true, "temperature": 5}')
    assert talk("generate", folder, *SHORT, "-p", "Why?")[0] == generator("Why?").text + "\n"


def test_a_model_of_a_repository_has_its_configs_options(folder):
    option = 'parameters { key: "MAX_PROMPT_LEN" value { string_value: "64" } }'
    (folder.parent / "config.pbtxt").write_text(f'backend: "llm"\n{option}')
    printed, error = talk("generate", folder.parent, "--raw", "-p", "x" * 65, status=2)
    assert printed == ""
    assert "the prompt has 65 tokens, but MAX_PROMPT_LEN is 64" in error


def test_stop_strings_from_two_flags_are_refused(folder):
    _, error = talk("generate", folder, "-p", "x", "--set", "stop=a", "--stop", "b", status=2)
    assert "'stop' is given twice" in error


def test_a_full_cache_is_a_notice_and_no_error(folder):
    sizes = ["--set", "MAX_PROMPT_LEN=64", "--set", "MIN_RESPONSE_LEN=0", "--max-new-tokens=99"]
    assert "MIN_RESPONSE_LEN" in talk("generate", folder, *SHORT, *sizes, "-p", "Hi")[1]


def test_mistakes_are_named(folder):
    assert "--top-p" in talk("generate", folder, "-p", "Hi", "--top-p", "2", status=2)[1]
    assert "nowhere" in talk("generate", folder / "nowhere", "-p", "Hi", status=2)[1]
    assert "UTF-8" in talk("generate", folder, "-p", b"\xc3", status=2)[1]


def test_names_may_be_in_any_case(folder, generator):
    flags = ["--set=npuw_llm_max_prompt_len=64", "--set=prefill_config=threads=1"]
    assert (
        talk("generate", folder, *SHORT, *flags, "-p", "Why?")[0] == generator("Why?").text + "\n"
    )


def test_a_chat_that_could_never_answer_does_not_begin(folder):
    assert "ignore_eos needs" in talk("chat", folder, "--set=ignore_eos=YES", status=2)[1]


def test_a_chat_goes_on_after_a_refused_turn(folder, generator):
    typed = b"One\n\n" + b"x" * 5000 + b"\nTwo"
    printed, errors = talk("chat", folder, *SHORT, "--system", "Be brief.", typed=typed)
    generator.start_chat("Be brief.")
    assert printed == f"{generator('One').text}\n{generator('Two').text}\n"
    assert errors.count("MAX_PROMPT_LEN") == 1


def test_a_full_chat_drops_its_oldest_turn_and_keeps_the_system_message(folder, generator):
    flags = [*SHORT, "--system", "S", "--set", "MAX_PROMPT_LEN=128"]
    printed, errors = talk("chat", folder, *flags, typed=b"x" * 60 + b"\n" + b"y" * 60)
    generator.start_chat("S")
    assert printed.endswith(generator("y" * 60).text + "\n")
    assert "dropping its 1 oldest turn" in errors
