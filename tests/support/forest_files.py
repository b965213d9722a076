"""Model files of seeded random full trees, for machines that have no trainer."""

import json

import numpy as np

FEATURES = 12
SPLITS = 31  # node i has the children 2i + 1 and 2i + 2


def random_rows(count: int, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    rows = random.standard_normal((count, FEATURES), np.float32)
    rows[random.random(rows.shape) < 0.05] = np.nan
    return rows


def lightgbm_classifier(trees: int) -> str:
    """Of two classes."""
    random = np.random.default_rng(1)
    children = np.arange(1, 2 * SPLITS + 1)
    children = np.where(children < SPLITS, children, ~(children - SPLITS))
    lines = ["tree", "version=v4", "num_class=1", "num_tree_per_iteration=1"]
    lines += [f"max_feature_idx={FEATURES - 1}", "objective=binary sigmoid:1"]
    lines += ["feature_names=" + " ".join(f"x{i}" for i in range(FEATURES)), ""]
    for tree in range(trees):
        arrays = {
            "split_feature": random.integers(FEATURES, size=SPLITS),
            "threshold": random.standard_normal(SPLITS),
            "decision_type": random.choice([8, 10], SPLITS),
            "left_child": children[0::2],
            "right_child": children[1::2],
            "leaf_value": random.standard_normal(SPLITS + 1) / trees**0.5,
        }
        lines += [f"Tree={tree}", f"num_leaves={SPLITS + 1}", "num_cat=0"]
        lines += [f"{key}={' '.join(map(str, values.tolist()))}" for key, values in arrays.items()]
        lines.append("")
    return "\n".join([*lines, "end of trees", ""])


def xgboost_classifier(rounds: int, classes: int) -> str:
    random = np.random.default_rng(2)
    nodes, leaves = 2 * SPLITS + 1, [-1] * (SPLITS + 1)
    trees = [
        {
            "left_children": [*range(1, nodes, 2), *leaves],
            "right_children": [*range(2, nodes, 2), *leaves],
            "default_left": random.integers(2, size=nodes).tolist(),
            "split_indices": random.integers(FEATURES, size=nodes).tolist(),
            "split_conditions": random.standard_normal(nodes, np.float32).tolist(),
            "tree_param": {"size_leaf_vector": "1"},
        }
        for _ in range(rounds * classes)
    ]
    model = {"trees": trees, "tree_info": [*range(classes)] * rounds}
    sizes = {"base_score": "0.5", "num_class": str(classes), "num_feature": str(FEATURES)}
    learner = {
        "gradient_booster": {"name": "gbtree", "model": model},
        "learner_model_param": sizes,
        "objective": {"name": "multi:softprob"},
    }
    return json.dumps({"learner": learner, "version": [3, 0, 0]})
