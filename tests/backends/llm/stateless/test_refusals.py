"""Graphs and files that cannot work are refused at the load, with the reason."""

import random

import numpy as np
import onnx
import pytest
from support.generator import ConchError, Generator
from support.llm_models import tiny_model
from support.llm_onnx import decoder_graph, write_onnx_folder

SMALL = {"MAX_PROMPT_LEN": 64, "MIN_RESPONSE_LEN": 64}
IDS, KEY = "int64[batch, new] input_ids,", 'float[batch, 2, past, 16] "past_key_values.0.key"'
LOGITS = "logits = Identity"
GRAPHS = {
    "no input position_ids, so it would count padding": {"int64[batch, new] position_ids,": ""},
    "no input attention_mask": {"int64[batch, total] attention_mask,": ""},
    "no input input_ids": {IDS: ""},
    "input 'input_ids': its length is fixed at 1": {IDS: "int64[batch, 1] input_ids,"},
    "input 'input_ids': its batch axis, 0, is fixed at 2": {IDS: "int64[2, new] input_ids,"},
    "input 'attention_mask': it has 4 axes": {"[batch, total] att": "[batch, 1, new, total] att"},
    "input 'use_cache_branch': .* merged": {IDS: IDS + "bool[1] use_cache_branch,"},
    "input 'pixels': a decoder is given only": {IDS: IDS + "float[3] pixels,"},
    "no output 'present.1.value'": {'"present.1.value"': "other"},
    "no output logits": {"logits": "scores"},
    "0.key': its length is fixed": {KEY: KEY.replace("past,", "7,")},
    "0.key': axis 1 has no usable fixed size": {KEY: KEY.replace("2,", "heads,")},
    "0.key': it must be a tensor of FP32": {KEY: KEY.replace("float", "int8")},
    "0.key': it declares 0 axes": {KEY: KEY.replace("[batch, 2, past, 16]", "[]")},
    "the cache needs": {KEY: KEY.replace("2, past, 16", "2000000000, past, 2000000000")},
    "its opset is 9": {'"": 20': '"": 9'},
    "uses GroupQueryAttention": {LOGITS: f"x = com.microsoft.GroupQueryAttention(v9) {LOGITS}"},
    "attends to positions that attention_mask hides": {
        "wanted = Cast<to = 9>(": "wanted = Equal(attention_mask, "
    },
    "as the generate model: onnx runtime error.*Nonsense": {LOGITS: "logits = Nonsense"},
    "its logits are not .batch, tokens, vocabulary.": {LOGITS: "logits = Flatten<axis = 2>"},
    "as the generate model: .*conch.new.3": {
        '"present.1.value" = Concat': '"present.1.value" = Transpose(kept) kept = Concat',
        'Cast<to = 1>("present.1.value")': "Cast<to = 1>(kept)",
    },
}


def refusal(source, **options):
    with pytest.raises(ConchError) as caught:
        Generator(source, **SMALL | options)
    return caught


@pytest.mark.parametrize("reason", GRAPHS)
def test_graphs(reason, tmp_path):
    folder = write_onnx_folder(tiny_model(), tmp_path, edits=GRAPHS[reason])
    refusal(folder).match(reason)


def test_a_graph_without_a_cache(tmp_path):
    graph = decoder_graph(tiny_model())
    del graph.graph.input[3:]
    folder = write_onnx_folder(tiny_model(), tmp_path, graph)
    refusal(folder).match("model.onnx: it has no inputs past_key_values.*text-generation-with-past")


@pytest.mark.parametrize(
    "options, reason",
    [
        ({"SEQ_LEN_DIM": 1}, "SEQ_LEN_DIM is 1, but that axis is fixed at 2"),
        ({"BATCH_DIM": 1}, "BATCH_DIM.* fixed at 2"),
        ({"pad_token_id": 271}, "pad_token_id is 271, but the model has 271 tokens"),
        ({"WEIGHTS": "q8_0"}, "WEIGHTS is for the STATEFUL pipeline"),
        ({"MAX_PROMT_LEN": 64}, "MAX_PROMT_LEN.*MAX_PROMPT_LEN"),
        ({"PREFILL_CONFIG": "THREADS=0"}, "THREADS: .*0"),
        ({"OPTIMIZATION_LEVEL": "MOST"}, "'MOST' is not NONE, BASIC, EXTENDED or ALL"),
        ({"QNN.backend_type": "htp"}, "a provider that EXECUTION_PROVIDER does not name"),
        ({"EXECUTION_PROVIDER": "Abacus"}, "execution provider 'Abacus'"),
        ({"memory_limit_bytes": 100}, "memory_limit_bytes is 100"),
    ],
)
def test_options(llama_folder, options, reason):
    refusal(llama_folder, **options).match(reason)


def test_the_graph_tells_the_vocabulary_if_no_config_does(own_folder):
    graph = {"model.onnx": (own_folder / "model.onnx").read_bytes()}
    refusal(graph, pad_token_id=271).match("pad_token_id is 271, but the model has 271 tokens")
    assert len(Generator(graph, **SMALL, pad_token_id=270)([1, 2], max_new_tokens=3).ids) == 3


def test_files_that_are_no_graph(own_folder, tmp_path):
    path = own_folder / "model.onnx"
    whole = path.read_bytes()
    for content, reason in [
        (b"", "is not an ONNX model"),
        (whole[: len(whole) // 2], "is not an ONNX model, or is cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
    ]:
        path.write_bytes(content)
        refusal(own_folder).match(f"model.onnx: {reason}")
    weights_only = tiny_model().write_folder(tmp_path / "other")
    refusal(weights_only, PIPELINE="STATELESS").match("has no .onnx file")


@pytest.mark.parametrize(
    "entries, reason",
    [
        ({"location": "../data"}, "'../data', is not in the model's folder"),
        ({"location": "none"}, "none: No such file"),
        ({"location": "data", "offset": "-1"}, "its offset is '-1'"),
        ({"location": "data", "offset": "4", "length": "8192"}, "data: is cut short"),
        ({"location": "data", "offset": "4"}, "its 8188 bytes do not fit its shape"),
    ],
)
def test_external_data(own_folder, entries, reason):
    graph = onnx.load(own_folder / "model.onnx")
    tensor = next(each for each in graph.graph.initializer if len(each.raw_data) == 8192)
    (own_folder / "data").write_bytes(tensor.raw_data)
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=value)
    (own_folder / "model.onnx").write_bytes(graph.SerializeToString())
    refusal(own_folder).match(f"model.onnx: tensor '{tensor.name}': .*{reason}")


def test_external_data_in_a_node(own_folder):
    graph = onnx.load(own_folder / "model.onnx")
    value = onnx.numpy_helper.from_array(np.ones(999), "inner")
    graph.graph.node.append(onnx.helper.make_node("Constant", [], ["spare"], value=value))
    onnx.save(graph, own_folder / "model.onnx", save_as_external_data=True, convert_attribute=True)
    refusal(own_folder).match("tensor 'inner' has external data")


def test_damaged_ports_give_an_error_or_a_model():
    graph, rng, refused = decoder_graph(tiny_model(num_hidden_layers=1)), random.Random(0), 0
    whole = graph.SerializeToString()
    ports = whole.rindex(b"input_ids")
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[rng.randrange(ports, len(whole))] = rng.randrange(256)
        try:
            reply = Generator({"model.onnx": bytes(damaged)}, **SMALL)([1, 2], max_new_tokens=2)
            assert len(reply.ids) == 2
        except ConchError as error:
            assert "model.onnx: " in str(error)
            refused += 1
    assert 20 < refused < 60
