"""Seeded random forests as ONNX graphs, Treelite checkpoints, and CatBoost's and TMVA's files."""

import json
from dataclasses import dataclass, field

import numpy as np
import treelite.model_builder as building
from onnx import TensorProto, helper, numpy_helper

from support.forest_probes import FEATURES

LIMITS = [-1.5, -0.0, 0.125, 0.5, 1, 2, 3, 31, 64, np.inf]
SPLITS = [(feature, limit) for feature in range(FEATURES) for limit in LIMITS]
MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"]


@dataclass
class Node:
    """A leaf has no children."""

    feature: int
    limit: float
    children: list = field(default_factory=list)

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()


def random_tree(rng, depth, root_splits=False):
    node = Node(int(rng.integers(FEATURES)), float(rng.choice(LIMITS)))
    if depth and (root_splits or rng.random() < 0.85):
        node.children = [random_tree(rng, depth - 1) for _ in range(2)]
    return node


def onnx_model(operator, attributes, element, outputs, rows=None):
    node = helper.make_node(operator, ["x"], [*outputs], domain="ai.onnx.ml", **attributes)
    ends = [helper.make_tensor_value_info(name, *kind) for name, kind in outputs.items()]
    table = helper.make_tensor_value_info("x", element, [rows, FEATURES])
    opset = helper.make_opsetid("ai.onnx.ml", 5 if operator == "TreeEnsemble" else 3)
    graph = helper.make_graph([node], "forest", [table], ends)
    return helper.make_model(
        graph, ir_version=10, opset_imports=[opset, helper.make_opsetid("", 21)]
    )


def old_ensemble(seed, outputs, prefix):
    """The first tree is a lone leaf, and every other one has leaves of several weights."""
    rng, columns = np.random.default_rng(seed), {}

    def add(group, **values):
        for name, value in values.items():
            columns.setdefault(f"{group}_{name}", []).append(value)

    for tree in range(8):
        nodes = list(random_tree(rng, 4 * (tree > 0)).walk())
        ids = {id(node): i for i, node in enumerate(nodes)}
        for node in nodes:
            true, false = [ids[id(child)] for child in node.children] or (0, 0)
            mode = f"BRANCH_{rng.choice(MODES[:-1])}" if node.children else "LEAF"
            add("nodes", treeids=tree, nodeids=ids[id(node)], modes=mode, values=node.limit)
            add("nodes", featureids=node.feature, truenodeids=true, falsenodeids=false)
            add("nodes", missing_value_tracks_true=int(rng.integers(2)))
            fed = range(outputs) if tree % 2 else [tree % outputs]
            for output in () if node.children else fed:
                add(prefix, treeids=tree, nodeids=ids[id(node)], ids=output, weights=rng.normal())
    return columns


def onnx_regressor(seed, targets=1, element=TensorProto.FLOAT, rows=None, **more):
    attributes = old_ensemble(seed, targets, "target") | {"n_targets": targets} | more
    if element == TensorProto.DOUBLE:
        for name in ("nodes_values", "target_weights"):
            attributes[f"{name}_as_tensor"] = numpy_helper.from_array(
                np.array(attributes.pop(name))
            )
    outputs = {"y": (TensorProto.FLOAT, [None, targets])}
    return onnx_model("TreeEnsembleRegressor", attributes, element, outputs, rows)


def onnx_classifier(seed, labels, scored, **more):
    named = isinstance(labels[0], str)
    attributes = old_ensemble(seed, scored, "class") | more
    attributes["classlabels_strings" if named else "classlabels_int64s"] = labels
    outputs = {
        "label": (TensorProto.STRING if named else TensorProto.INT64, [None]),
        "scores": (TensorProto.FLOAT, [None, len(labels)]),
    }
    return onnx_model("TreeEnsembleClassifier", attributes, TensorProto.FLOAT, outputs)


def onnx_ensemble(seed, targets=1, dtype=np.float32, values=(-2, 0, 1, 3, 31, 64, 1000), **more):
    """Of opset 5. `values` are what its sets draw from; without any it has none."""
    rng, splits, leaves, roots, members = np.random.default_rng(seed), [], [], [], []
    for _ in range(8):
        roots.append(len(splits))
        for node in random_tree(rng, 4, root_splits=True).walk():
            (splits if node.children else leaves).append(node)
    index = {id(node): i for nodes in (splits, leaves) for i, node in enumerate(nodes)}
    modes = rng.integers(len(MODES) - (not values), size=len(splits), dtype=np.uint8)
    for _ in range((modes == MODES.index("MEMBER")).sum()):
        members += [*rng.choice(values, 3, replace=False), np.nan]

    def tensor(values):
        return numpy_helper.from_array(np.float32(values).astype(dtype))

    attributes = {
        "n_targets": targets,
        "tree_roots": roots,
        "nodes_modes": numpy_helper.from_array(modes),
        "nodes_featureids": [node.feature for node in splits],
        "nodes_splits": tensor([node.limit for node in splits]),
        "nodes_missing_value_tracks_true": rng.integers(2, size=len(splits)).tolist(),
        "membership_values": tensor(members),
        "leaf_targetids": rng.integers(targets, size=len(leaves)).tolist(),
        "leaf_weights": tensor(rng.normal(size=len(leaves))),
    }
    for side, name in enumerate(["true", "false"]):
        attributes[f"nodes_{name}nodeids"] = [index[id(node.children[side])] for node in splits]
        attributes[f"nodes_{name}leafs"] = [
            int(not node.children[side].children) for node in splits
        ]
    if not values:
        del attributes["membership_values"]
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return onnx_model("TreeEnsemble", attributes | more, element, {"y": (element, [None, targets])})


def treelite_model(seed, real="float32", shape=(1, 1), leaf=(1, 1), tests="sets", **post):
    """`shape` counts targets and classes, and `leaf` how many of each a leaf has."""
    rng, trees, average = np.random.default_rng(seed), 7, post.pop("average", False)
    task = "kMultiClf" if shape[1] > 1 else "kRegressor"
    targets, classes = (
        [-1 if whole > 1 else i % count for i in range(trees)]
        for count, whole in zip(shape, leaf, strict=True)
    )
    builder = building.ModelBuilder(
        threshold_type=real,
        leaf_output_type=real,
        metadata=building.Metadata(FEATURES, task, average, shape[0], [shape[1]] * shape[0], leaf),
        tree_annotation=building.TreeAnnotation(trees, targets, classes),
        postprocessor=building.PostProcessorFunc(**{"name": "identity"} | post),
        base_scores=rng.normal(size=shape[0] * shape[1]).tolist(),
    )
    for tree in range(trees):
        nodes = list(random_tree(rng, 4 * (tree > 0)).walk())
        ids = {id(node): i for i, node in enumerate(nodes)}
        builder.start_tree()
        for node in nodes:
            builder.start_node(ids[id(node)])
            common = {"feature_id": node.feature, "default_left": bool(rng.integers(2))}
            for side, child in zip(["left", "right"], node.children, strict=False):
                common[f"{side}_child_key"] = ids[id(child)]
            if not node.children:
                values = rng.normal(size=leaf[0] * leaf[1]).tolist()
                builder.leaf(values if len(values) > 1 else values[0])
            elif tests == "sets" and rng.random() < 0.3:
                listed = rng.choice([0, 1, 2, 3, 31, 32, 64, 256], 3, replace=False).tolist()
                side = bool(rng.integers(2))
                builder.categorical_test(
                    category_list=listed, category_list_right_child=side, **common
                )
            else:
                operator = rng.choice(["<", "<=", ">", ">=", "==" if tests == "equal" else "<"])
                builder.numerical_test(threshold=node.limit, opname=str(operator), **common)
            builder.end_node()
        builder.end_tree()
    return builder.commit()


def catboost_json(nested=False):
    """10, plus 2 if `a` is above 0.5 or NaN, plus 4 if `b` is above -1."""
    features = [
        {"flat_feature_index": i, "feature_id": name, "has_nans": True, "nan_value_treatment": way}
        for i, (name, way) in enumerate([("a", "AsTrue"), ("b", "AsFalse")])
    ]
    first, second = (
        {"border": border, "float_feature_index": i, "split_type": "FloatFeature"}
        for i, border in enumerate([0.5, -1])
    )

    def pair(value):
        leaves = [{"value": value + i, "weight": 1} for i in range(2)]
        return {"left": leaves[0], "right": leaves[1], "split": first}

    document = {"features_info": {"float_features": features}, "scale_and_bias": [2, [10]]}
    document["model_info"] = {"params": {"loss_function": {"type": "RMSE"}}}
    if nested:
        document["trees"] = [{"left": pair(0), "right": pair(2), "split": second}]
    else:
        tree = {"leaf_values": [0, 1, 2, 3], "leaf_weights": [1] * 4, "splits": [first, second]}
        document["oblivious_trees"] = [
            tree,
            {"leaf_values": [0], "leaf_weights": [4], "splits": None},
        ]
    return json.dumps(document)


def tmva_xml(seed, task="Classification", release=(6, 26, 10), trees=6, **options):
    rng = np.random.default_rng(seed)

    def write(node, place):
        limit = min(node.limit, 1e30)
        attributes = (
            f'pos="{place}" NCoef="0" IVar="{node.feature if node.children else -1}" '
            f'Cut="{np.float32(limit):.16e}" cType="{rng.integers(2)}" res="{rng.normal():.16e}" '
            f'purity="{rng.random():.16e}" nType="{0 if node.children else rng.choice([-1, 1])}"'
        )
        return f"<Node {attributes}>{''.join(map(write, node.children, 'lr'))}</Node>\n"

    code = release[0] << 16 | release[1] << 8 | release[2]
    settings = {"BoostType": "Grad", "UseYesNoLeaf": "True"} | options
    return "\n".join(
        [
            '<?xml version="1.0"?>\n<MethodSetup Method="BDT::BDT"><GeneralInfo>',
            f'<Info name="ROOT Release" value="{release[0]}.{release[1]} [{code}]"/>',
            f'<Info name="AnalysisType" value="{task}"/></GeneralInfo><Options>',
            *(f'<Option name="{name}">{value}</Option>' for name, value in settings.items()),
            "</Options><Variables>",
            *(f'<Variable Expression="x{i} &gt; 1"/>' for i in range(FEATURES)),
            '</Variables><Classes NClass="3"/><Transformations NTransformations="0"/><Weights>',
            *(
                f'<BinaryTree boostWeight="{rng.random():.16e}">'
                f"{write(random_tree(rng, 4 * (i > 0)), 's')}</BinaryTree>"
                for i in range(trees)
            ),
            "</Weights></MethodSetup>\n",
        ]
    )
