"""TMVA's files, against a reader that shares nothing with conch's."""

import gzip
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.special import softmax
from support.forest_formats import SPLITS, tmva_xml
from support.forest_probes import probing_rows

PHOTON = "cms_photon_Spring15_25ns_EB_V2.weights.xml.gz"
FILES = {
    "gradient": {},
    "yes or no": {"BoostType": "AdaBoost"},
    "purity": {"BoostType": "AdaBoost", "UseYesNoLeaf": "False"},
    "unweighted": {"BoostType": "Bagging", "UseWeightedTrees": "False"},
    "regression": {"task": "Regression"},
    "bagged regression": {"task": "Regression", "BoostType": "Bagging"},
    "classes": {"task": "Multiclass"},
    **{
        f"ROOT {release}": {"release": release}
        for release in [(5, 34, 19), (5, 34, 20), (6, 0, 2), (6, 2, 0)]
    },
}
ROWS = probing_rows(SPLITS, np.float32, seed=1)


def evaluate(text, rows):
    root = ElementTree.fromstring(text)
    facts = {
        each.get("name"): each.get("value", each.text) for each in root.iter() if each.get("name")
    }
    release = tuple(int(re.search(r"\[(\d+)", facts["ROOT Release"])[1]).to_bytes(3))
    inclusive = (5, 34, 20) <= release < (6,) or release >= (6, 2)
    task, summed = facts["AnalysisType"], facts["BoostType"] == "Grad"
    answer = "nType" if facts["UseYesNoLeaf"] == "True" else "purity"
    answer = "res" if summed or task == "Regression" else answer

    def respond(node):
        children = {child.get("pos"): child for child in node}
        if not children:
            return np.full(len(rows), float(node.get(answer)))
        values, cut = rows[:, int(node.get("IVar"))], np.float32(node.get("Cut"))
        above = values >= cut if inclusive else values > cut
        right = above == (node.get("cType") == "1")
        return np.where(right, respond(children["r"]), respond(children["l"]))

    trees = list(root.iter("BinaryTree"))
    responses = np.array([respond(tree[0]) for tree in trees])
    weights = np.array([float(tree.get("boostWeight")) for tree in trees])
    if task == "Multiclass":
        return softmax(responses.reshape(-1, 3, len(rows)).sum(0).T, axis=1)
    if not summed:
        return np.average(
            responses, 0, None if facts.get("UseWeightedTrees") == "False" else weights
        )
    return responses.sum(0) + weights[0] if task == "Regression" else np.tanh(responses.sum(0))


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_boost(name, run, tmp_path):
    text = tmva_xml(len(name), **FILES[name])
    (tmp_path / "weights.xml").write_text(text)
    np.testing.assert_allclose(
        run(tmp_path / "weights.xml", ROWS), evaluate(text, ROWS), atol=1e-13
    )


def test_the_photon_identification_of_cms(run, shared_data, accelerator):
    file = shared_data / "forest" / PHOTON
    text, rng = gzip.decompress(file.read_bytes()), np.random.default_rng(1)
    nodes = list(ElementTree.fromstring(text).iter("Node"))
    cuts = [[node.get("Cut") for node in nodes if node.get("IVar") == str(i)] for i in range(15)]
    rows = np.float32([rng.choice(each or [0], 600) for each in cuts]).T.copy()
    rows = np.where(rng.random(rows.shape) < 0.5, rows, np.nextafter(rows, np.float32(np.inf)))
    rows[rng.random(rows.shape) < 0.02] = np.nan
    np.testing.assert_allclose(run(file, rows), evaluate(text, rows), atol=1e-13)
    run.check_device(accelerator, file, rows)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_encoding_gzipped_under_openvinos_name(encoding, run, tmp_path):
    text = tmva_xml(1)
    (tmp_path / "m" / "1").mkdir(parents=True)
    content = gzip.compress(text.replace("\n", "\r\n").encode(encoding))
    (tmp_path / "m" / "1" / "model.xml").write_bytes(content)
    np.testing.assert_allclose(run(tmp_path / "m", ROWS), evaluate(text, ROWS), atol=1e-13)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("BDT::BDT", "MLP::net", "its TMVA method is 'MLP'"),
        ('NTransformations="0"', 'NTransformations="1"', "VarTransform=None"),
        ('NCoef="0"', 'NCoef="3"', "UseFisherCuts=False"),
        (">Grad<", ">AdaBoostR2<", "train with Grad"),
        (">Grad<", ">Gradient<", "BoostType 'Gradient' is none of TMVA's"),
        ("<Weights>", '<Weights PreselectionLowBkgVar0="0">', "DoPreselection"),
        ('pos="r"', 'pos="l"', "one with pos 'l' and one with 'r'"),
        ('IVar="1"', 'IVar="5"', "IVar is 5, of 5 variables"),
        (' res="', ' res="x', "line 14: res is 'x"),
        ("</MethodSetup>", "", "damaged or cut short"),
        ("<MethodSetup", '<!DOCTYPE a [<!ENTITY b "c">]><MethodSetup', "DOCTYPE"),
    ],
)
def test_refusals(old, new, cause, run, tmp_path):
    (tmp_path / "weights.xml").write_text(tmva_xml(1).replace(old, new))
    assert cause in run.refusal(tmp_path / "weights.xml")
