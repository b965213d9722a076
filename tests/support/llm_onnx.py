"""GPT-2 and Llama decoders as ONNX graphs, with the ports that optimum's exports have."""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import safetensors.numpy

from support.onnx_cases import onnxruntime

ELEMENTS = {"float": np.float32, "float16": np.float16}


@dataclass
class Export:
    """How a graph differs from the usual. The axes are orders of batch, head, position, size."""

    key_axes: tuple = (0, 1, 2, 3)
    value_axes: tuple = (0, 1, 2, 3)
    cache_type: str = "float"
    token_type: str = "int64"
    edits: dict = field(default_factory=dict)  # replacements in the graph's text


class Builder:
    def __init__(self, config, tensors, export):
        self.config, self.export = config, export
        self.tensors = {name.removeprefix("transformer."): each for name, each in tensors.items()}
        self.lines, self.weights, self.inputs, self.outputs = [], {}, [], []

    def node(self, operator, *inputs):
        """Inputs are the names of values, or constants."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.lines.append(f"v{len(self.lines)} = {operator}({', '.join(names)})")
        return f"v{len(self.lines) - 1}"

    def constant(self, values):
        values = np.asarray(values)
        name = f"w{len(self.weights)}"
        self.weights[name] = values.astype(np.float32) if values.dtype == float else values
        return name

    def transpose(self, value, axes):
        return self.node(f"Transpose<perm = {[int(axis) for axis in axes]}>", value)

    def linear(self, value, name, transposed=True):
        weight = self.tensors[f"{name}.weight"]
        value = self.node("MatMul", value, weight.T if transposed else weight)
        bias = self.tensors.get(f"{name}.bias")
        return value if bias is None else self.node("Add", value, bias)

    def heads(self, value, size):
        return self.transpose(self.node("Reshape", value, [0, 0, -1, size]), (0, 2, 1, 3))

    def mask(self):
        total = self.node("Gather", self.node("Shape", "attention_mask"), 1)
        first = self.node("Sub", total, self.node("Gather", self.node("Shape", "input_ids"), 1))
        rows = self.node("Unsqueeze", self.node("Range", first, total, 1), [1])
        causal = self.node("LessOrEqual", self.node("Range", 0, total, 1), rows)
        self.lines.append("wanted = Cast<to = 9>(attention_mask)")
        seen = self.node("And", causal, self.node("Unsqueeze", "wanted", [1, 2]))
        return self.node("Where", seen, 0.0, np.finfo(np.float32).min)

    def remember(self, value, name, axes, heads, size):
        kind = self.export.cache_type
        for ports, prefix, length in [
            (self.inputs, "past_key_values", "past"),
            (self.outputs, "present", "total"),
        ]:
            shape = ", ".join(str(("batch", heads, length, size)[axis]) for axis in axes)
            ports.append(f'{kind}[{shape}] "{prefix}.{name}"')
        number = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(ELEMENTS[kind]))
        stored = self.node(f"Cast<to = {number}>", self.transpose(value, axes))
        self.lines.append(
            f'"present.{name}" = Concat<axis = {axes.index(2)}>("past_key_values.{name}", {stored})'
        )
        return self.transpose(self.node("Cast<to = 1>", f'"present.{name}"'), np.argsort(axes))

    def attend(self, layer, query, key, value, mask, heads, kv_heads, size):
        key = self.remember(key, f"{layer}.key", self.export.key_axes, kv_heads, size)
        value = self.remember(value, f"{layer}.value", self.export.value_axes, kv_heads, size)
        if heads != kv_heads:
            shared = np.arange(heads) // (heads // kv_heads)
            key, value = (self.node("Gather<axis = 1>", each, shared) for each in (key, value))
        scores = self.node("MatMul", query, self.transpose(key, (0, 1, 3, 2)))
        scores = self.node("Add", self.node("Mul", scores, size**-0.5), mask)
        mixed = self.node("MatMul", self.node("Softmax", scores), value)
        return self.node("Reshape", self.transpose(mixed, (0, 2, 1, 3)), [0, 0, -1])

    def gpt2(self):
        def norm(value, name):
            operator = f"LayerNormalization<epsilon = {self.config['layer_norm_epsilon']:e}>"
            return self.node(
                operator, value, self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]
            )

        heads, hidden, mask = self.config["n_head"], self.config["n_embd"], self.mask()
        size = hidden // heads
        state = self.node(
            "Add",
            self.node("Gather", self.tensors["wte.weight"], "input_ids"),
            self.node("Gather", self.tensors["wpe.weight"], "position_ids"),
        )
        for layer in range(self.config["n_layer"]):
            at = f"h.{layer}"
            joined = self.linear(norm(state, f"{at}.ln_1"), f"{at}.attn.c_attn", False)
            parts = [
                self.heads(self.node("Slice", joined, [i * hidden], [(i + 1) * hidden], [2]), size)
                for i in range(3)
            ]
            mixed = self.attend(layer, *parts, mask, heads, heads, size)
            state = self.node("Add", state, self.linear(mixed, f"{at}.attn.c_proj", False))
            inner = self.linear(norm(state, f"{at}.ln_2"), f"{at}.mlp.c_fc", False)
            inner = self.node('Gelu<approximate = "tanh">', inner)
            state = self.node("Add", state, self.linear(inner, f"{at}.mlp.c_proj", False))
        return norm(state, "ln_f"), "wte"

    def llama(self):
        config, mask = self.config, self.mask()
        heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
        size = config.get("head_dim") or config["hidden_size"] // heads
        speeds = float(config["rope_theta"]) ** (-np.arange(0, size, 2) / size)
        positions = self.node("Unsqueeze", self.node("Cast<to = 1>", "position_ids"), [1, 3])
        angles = self.node("Mul", positions, np.tile(speeds, 2))
        cosines = self.node("Cos", angles)
        sines = self.node("Mul", self.node("Sin", angles), np.repeat([-1.0, 1.0], size // 2))

        def turn(value):
            other = self.node("Gather<axis = 3>", value, np.roll(np.arange(size), size // 2))
            return self.node(
                "Add", self.node("Mul", value, cosines), self.node("Mul", other, sines)
            )

        def norm(value, name):
            mean = self.node("ReduceMean", self.node("Pow", value, 2.0), [-1])
            root = self.node("Sqrt", self.node("Add", mean, config["rms_norm_eps"]))
            return self.node("Mul", self.node("Div", value, root), self.tensors[f"{name}.weight"])

        state = self.node("Gather", self.tensors["model.embed_tokens.weight"], "input_ids")
        for layer in range(config["num_hidden_layers"]):
            at = f"model.layers.{layer}"
            normed = norm(state, f"{at}.input_layernorm")
            query, key, value = (
                self.heads(self.linear(normed, f"{at}.self_attn.{part}_proj"), size)
                for part in "qkv"
            )
            mixed = self.attend(layer, turn(query), turn(key), value, mask, heads, kv_heads, size)
            state = self.node("Add", state, self.linear(mixed, f"{at}.self_attn.o_proj"))
            normed = norm(state, f"{at}.post_attention_layernorm")
            gate = self.linear(normed, f"{at}.mlp.gate_proj")
            gate = self.node("Mul", gate, self.node("Sigmoid", gate))
            inner = self.node("Mul", gate, self.linear(normed, f"{at}.mlp.up_proj"))
            state = self.node("Add", state, self.linear(inner, f"{at}.mlp.down_proj"))
        return norm(state, "model.norm"), "model.embed_tokens"

    def model(self):
        hidden, embedding = self.gpt2() if self.config["model_type"] == "gpt2" else self.llama()
        head = self.linear(hidden, "lm_head" if "lm_head.weight" in self.tensors else embedding)
        kind, lines = self.export.token_type, "\n".join(self.lines)
        text = f"""<ir_version: 9, opset_import: ["": 20]> decoder (
            {kind}[batch, new] input_ids, {kind}[batch, total] attention_mask,
            {kind}[batch, new] position_ids, {", ".join(self.inputs)}
        ) => (float[batch, new, vocabulary] logits, {", ".join(self.outputs)}) {{
            {lines}
            logits = Identity({head})
        }}"""
        for old, new in self.export.edits.items():
            assert old in text, old
            text = text.replace(old, new)
        model = onnx.parser.parse_model(text)
        for name, values in self.weights.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
        return model


def decoder_graph(model, **export):
    """The graph of a TinyModel."""
    return Builder(model.config, model.tensors, Export(**export)).model()


def write_onnx_folder(model, folder, graph=None, **export):
    """A TinyModel's folder, with model.onnx in place of its safetensors. Returns it."""
    folder = model.write_folder(folder)
    (folder / "model.safetensors").unlink()
    onnx.save(graph or decoder_graph(model, **export), folder / "model.onnx")
    return folder


def convert_folder(source, folder):
    """The same for a Hugging Face folder."""
    stored = safetensors.numpy.load_file(source / "model.safetensors")  # onnx brings BF16 to NumPy
    tensors = {name: each.astype(np.float32) for name, each in stored.items()}
    shutil.copytree(
        source, folder, ignore=shutil.ignore_patterns("*.safetensors"), dirs_exist_ok=True
    )
    config = json.loads((source / "config.json").read_text())
    onnx.save(Builder(config, tensors, Export()).model(), Path(folder) / "model.onnx")
    return folder


def plain_logits(folder, ids):
    """A row for each of `ids`, from one run of the graph as it is: no padding, and no past."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    tokens = {"input_ids": ids, "attention_mask": [1] * len(ids), "position_ids": range(len(ids))}
    feeds = {}
    for port in session.get_inputs():
        kind = port.type.removeprefix("tensor(").removesuffix(")")
        if port.name in tokens:
            feeds[port.name] = np.array([tokens[port.name]], kind)
        else:
            shape = [{"batch": 1, "past": 0}.get(size, size) for size in port.shape]
            feeds[port.name] = np.zeros(shape, ELEMENTS[kind])
    return session.run(["logits"], feeds)[0][0]
