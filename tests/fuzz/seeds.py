"""Sound inputs for each fuzz target to start from. Each function gets a folder to work in."""

import base64
import gzip
import io
import json
import struct

import numpy as np
import xgboost
from google.protobuf import json_format, text_format
from support import forest_formats
from support.forest_files import lightgbm_classifier, xgboost_classifier
from support.llm_models import CHAT_TEMPLATE, tiny_model, tokenizer_json
from support.onnx_graphs import SLOW, external_tensor, parse
from support.paths import ROOT
from support.pixel_events import encode, fragment, payloads, raw_event, simulated_events
from tritonclient.grpc import model_config_pb2, service_pb2

MODELS = ROOT / "examples" / "models"
BOUNDARY = b"\n--next--\n"
ROW = {"name": "input__0", "datatype": "FP32", "shape": [1, 4]}
VALUES = np.float32([5.1, 3.5, 1.4, 0.2])
INFER = json.dumps({"id": "é", "inputs": [ROW | {"data": VALUES.tolist()}], "outputs": []}).encode()
SCHEDULERS = """
name: "m" platform: "onnxruntime_onnx" max_batch_size: 8  # a comment
input [{ name: 'a\\x41' data_type: TYPE_FP32 dims: [-1, 2] reshape { shape: [] } }]
sequence_batching { oldest { max_candidate_sequences: 4 } state { input_name: "s" dims: 1 } }
model_warmup { name: "w" inputs { key: "a" value { zero_data: true } } }
"""
ENSEMBLE = """
ensemble_scheduling { step { model_name: "n" model_version: -1 input_map { key: "x" value: "a" } } }
"""


def http(_):
    def message(body, *headers):
        lines = ["POST /v2/models/iris/infer HTTP/1.1", "Host: localhost", *headers, "", ""]
        return "\r\n".join(lines).encode() + body

    head = json.dumps({"inputs": [ROW | {"parameters": {"binary_data_size": 16}}]}).encode()
    binary, packed = head + VALUES.tobytes(), gzip.compress(INFER, mtime=0)
    reply = json.dumps({"outputs": [ROW | {"data": [1, 2, 3, 4]}]}).encode()
    return [
        message(INFER, f"Content-Length: {len(INFER)}"),
        message(packed, f"Content-Length: {len(packed)}", "Content-Encoding: gzip"),
        message(b"%x\r\n%s\r\n0\r\n\r\n" % (len(INFER), INFER), "Transfer-Encoding: chunked"),
        message(
            binary,
            f"Content-Length: {len(binary)}",
            f"Inference-Header-Content-Length: {len(head)}",
        ),
        b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(reply), reply),
    ]


def grpc(_):
    typed = {"inputs": [ROW | {"contents": {"fp32_contents": VALUES}}]}
    raw = {"inputs": [ROW], "raw_input_contents": [VALUES.tobytes()]}
    messages = [
        service_pb2.ModelInferRequest(model_name="iris", **typed).SerializeToString(),
        service_pb2.ModelInferRequest(
            **raw, parameters={"priority": {"int64_param": 1}}
        ).SerializeToString(),
        service_pb2.ModelInferResponse(
            outputs=[ROW], raw_output_contents=[bytes(16)]
        ).SerializeToString(),
    ]
    framed = [struct.pack(">BI", 0, len(message)) + message for message in messages]
    preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\1\1\0\0\0\0\1x"
    return [*messages, *framed, preface, b"/inference.GRPCInferenceService/ModelInfer", b"250m"]


def control(_):
    config = json.dumps({"max_batch_size": 4, "dynamic_batching": {"priority_levels": 2}})
    stump = xgboost.XGBRegressor(n_estimators=1, max_depth=1, n_jobs=1).fit([[0], [1]], [0, 1])
    file = bytes(stump.get_booster().save_raw("json"))
    upload = {"config": "{}", "file:1/xgboost.json": base64.b64encode(file).decode()}
    region = {"offset": 0, "byte_size": 16}
    bodies = {
        "repository/index": {"ready": True},
        "repository/models/iris/load": {"parameters": {"config": config}},
        "repository/models/new/load": {"parameters": upload},
        "repository/models/iris/unload": {"parameters": {"unload_dependents": True}},
        "systemsharedmemory/region/r/register": region | {"key": "/k"},
        "cudasharedmemory/region/r/register": region | {"raw_handle": {"b64": "AA=="}},
        "logging": {"log_info": False, "log_verbose_level": 1, "log_format": "ISO8601"},
        "models/iris/trace/setting": {"trace_level": ["TIMESTAMPS"], "trace_rate": None},
    }
    messages = {
        "RepositoryModelLoad": {
            "model_name": "new",
            "parameters": {"config": {"string_param": "{}"}, "file:1/m": {"bytes_param": file}},
        },
        "RepositoryIndex": {"ready": True},
        "ModelStatistics": {"name": "iris", "version": "1"},
        "SystemSharedMemoryRegister": region | {"name": "r", "key": "/k"},
        "LogSettings": {"settings": {"log_verbose_level": {"uint32_param": 1}}},
        "TraceSetting": {"settings": {"trace_count": {"value": ["3"]}}, "model_name": "iris"},
    }
    return [
        *(f"/v2/{path}\n{json.dumps(body)}" for path, body in bodies.items()),
        *(f"/v2/models/iris/versions/1{end}" for end in ("", "/config", "/stats", "/ready")),
        *(
            f"/inference.GRPCInferenceService/{name}\n".encode()
            + getattr(service_pb2, f"{name}Request")(**fields).SerializeToString()
            for name, fields in messages.items()
        ),
    ]


def json_bodies(_):
    parts = [{"role": "user", "content": [{"type": "text", "text": "\ud83d\n"}]}]
    bodies = [
        {"model": "m", "messages": parts, "stream": True, "stop": ["a"], "n": 2, "top_p": 1e-3},
        {"model": "m", "prompt": [[1, 2]], "stream_options": {"include_usage": True}},
        {"input__0": [1, 2, 3, 4], "parameters": {"seed": None}},
    ]
    return [INFER, *(json.dumps(body).encode() for body in bodies)]


def config_texts():
    return [SCHEDULERS, ENSEMBLE, *(path.read_text() for path in sorted(MODELS.glob("*/*.pbtxt")))]


def config_messages():
    return [text_format.Parse(text, model_config_pb2.ModelConfig()) for text in config_texts()]


def protobuf(_):
    return [message.SerializeToString() for message in config_messages()]


def config(_):
    return config_texts() + [json_format.MessageToJson(each) for each in config_messages()]


def numpy(_):
    def saved(save, *values, **named):
        save(file := io.BytesIO(), *values, **named)
        return file.getvalue()

    rows = np.arange(6, dtype=np.float32).reshape(3, 2)
    ragged = {"a": rows, "b": np.int16([1, 2, 3, 4]), "b.offsets": np.int64([0, 1, 1, 4])}
    return [
        saved(np.save, rows),
        saved(np.save, np.asfortranarray(rows.astype(">f8"))),
        saved(np.savez, **ragged),
        saved(np.savez_compressed, **ragged, _meta=np.array("{}")),
    ]


def csv(_):
    return [
        'a,b\r\n1.5,"2"\r\n,NaN\r\n',
        "a;b\n1,5;2e3\n".encode("utf-16"),
        '{"a": [1, 2], "b": [3]}\n{"a": [4, null], "b": []}\n',
        '{"a": [[1, 2], [3, 4]]}',
    ]


def table(_):
    return ["# made up\nid\tmean\tused0\tused1\n7\t1.5\t0\t1\n0x10\t-2e3\t1\t1\n", "id,mean\n1,2\n"]


def forest(_):
    booster = xgboost.Booster(model_file=MODELS / "iris" / "1" / "xgboost.json")[:1]
    saved = [bytes(booster.save_raw(form)) for form in ("json", "ubj")]
    return [lightgbm_classifier(2), xgboost_classifier(1, classes=3), *saved]


def treelite(_):
    kinds = [{}, {"real": "float64", "shape": (2, 2), "leaf": (1, 2), "average": True}]
    return [forest_formats.treelite_model(3, **kind).serialize_bytes() for kind in kinds]


def onnx_trees(_):
    graphs = [
        forest_formats.onnx_regressor(1, 2),
        forest_formats.onnx_classifier(1, ["a", "b"], 1, post_transform="LOGISTIC"),
        forest_formats.onnx_ensemble(1, 2),
    ]
    return [graph.SerializeToString() for graph in graphs]


def catboost(_):
    return [forest_formats.catboost_json(nested) for nested in (False, True)]


def tmva(_):
    kinds = [{}, {"task": "Multiclass"}, {"BoostType": "AdaBoost"}]
    texts = [forest_formats.tmva_xml(1, trees=2, **kind) for kind in kinds]
    return [*texts, gzip.compress(texts[0].encode(), mtime=0)]


def graphs(_):
    proto, weights = parse(SLOW), external_tensor("k", VALUES, "more/weights")
    proto.graph.initializer.append(weights)
    proto.graph.node[1].attribute[0].g.initializer.append(weights)
    return [proto.SerializeToString()]


def conditions(_):
    status = (MODELS / "ecal_simulated" / "1" / "channel_status.tsv").read_text().splitlines()[:12]
    return [
        "\n".join(["ecal/channel_status", *status]),
        "hcal/gains\nid gain0 gain1 gain2 gain3\n0x43180401 .1 .2 .3 .4\n",
        "pixel/gains\nmodule col half gain_code ped_code\n3 7 1 80 16\n",
    ]


def menu(_):
    return [(MODELS / "hlt" / "1" / "menu.hlt").read_text(), "filter f = 1 < 2; path P = f"]


def pixel(folder):
    (event,) = simulated_events(folder, 1, pileup=0)
    tracks = raw_event((fed, fragment(fed, words)) for fed, words in payloads(event) if len(words))
    return [tracks, encode(0, 5, [5, 6], 99), encode(1855, [79, 80], 51, 99)]


def tokenizer(_):
    pieces = {
        "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
        "model": {
            "type": "BPE",
            "byte_fallback": True,
            "vocab": {"▁": 0, "a": 1, "▁a": 2, "<0x41>": 3},
            "merges": [["▁", "a"]],
        },
    }
    documents = [json.dumps(each).encode() for each in (tokenizer_json(), pieces)]
    return ["the hé a<|im_end|> A12".encode() + BOUNDARY + each for each in documents]


def template(_):
    return [
        CHAT_TEMPLATE,
        "{% macro f(x, y=2) %}{{ x[::-1] ~ y }}{% endmacro %}{{ f(bos_token) | trim | length }}",
        "{% set n = namespace(k=0) %}{%- for m in messages if m.content is string -%}"
        "{% set n.k = n.k + loop.index0 %}{% if loop.last %}{% break %}{% endif %}{% endfor %}",
        "{{ tools | selectattr('name', 'equalto', 'add') | list | tojson(indent=2) }}{# note #}",
    ]


def language_model(folder):
    sizes = {"hidden_size": 2, "intermediate_size": 2, "num_hidden_layers": 1, "head_dim": 2}
    model = tiny_model(**sizes)
    ways = [
        sorted(model.write_folder(folder / "m").iterdir()),
        [model.write_gguf(folder / "m.gguf")],
    ]
    return [
        BOUNDARY.join(path.name.encode() + b"\n" + path.read_bytes() for path in paths)
        for paths in ways
    ]


SEEDS = {"json": json_bodies, "onnx": graphs} | {
    make.__name__: make
    for make in [
        *(
            http,
            grpc,
            control,
            protobuf,
            config,
            numpy,
            csv,
            table,
            forest,
            conditions,
            menu,
            pixel,
        ),
        *(treelite, onnx_trees, catboost, tmva, tokenizer, template, language_model),
    ]
}
