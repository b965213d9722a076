"""Result files as NumPy writes them, and `conch compare` on them."""

import json
import subprocess

import numpy as np

from support.paths import CONCH


def ragged(events):
    """The arrays of an .npz file, from a dict of tensors for each event."""
    arrays = {}
    for name, first in events[0].items():
        values = [np.asarray(event[name]) for event in events]
        if np.ndim(first) == 0:
            arrays[name] = np.array(values)
        else:
            arrays[name] = np.concatenate(values)
            arrays[f"{name}.offsets"] = np.cumsum([0, *map(len, values)])
    return arrays


def meta(**members):
    return {"_meta": json.dumps(members)}


def named(items, name):
    (item,) = (item for item in items if item["name"] == name)
    return item


def counts(matches):
    return matches["matched"], matches["missing"], matches["extra"]


def refuse_constant(word):
    raise AssertionError(f"{word} is not JSON")


class Comparer:
    """A side is a dict for an .npz file, an array for an .npy file, text, or a path."""

    def __init__(self, folder):
        self.folder = folder

    def save(self, name, content):
        path = self.folder / name
        if isinstance(content, np.ndarray | dict):
            with path.open("wb") as file:
                np.savez(file, **content) if isinstance(content, dict) else np.save(file, content)
        elif isinstance(content, str):
            path.write_text(content)
        else:
            return content
        return name

    def conch(self, *words, **options):
        done = subprocess.run(
            [CONCH, *map(str, words)], cwd=self.folder, capture_output=True, **options
        )
        self.status, self.stderr = done.returncode, done.stderr.decode()
        return done.stdout.decode()

    def text(self, a, b, *flags, status=None):
        output = self.conch("compare", self.save("a", a), self.save("b", b), *flags)
        assert self.status in ((0, 1) if status is None else (status,)), self.stderr
        return output

    def __call__(self, a, b, *flags):
        """The findings, which must agree with the exit status."""
        found = json.loads(self.text(a, b, "--json", *flags), parse_constant=refuse_constant)
        assert self.status == (0 if found["equal"] else 1)
        return found

    def tensor(self, a, b, *flags):
        (tensor,) = self(a, b, *flags)["tensors"]
        return tensor

    def refusal(self, a, b, *flags):
        assert self.text(a, b, *flags, status=2) == ""
        return self.stderr

    def report(self, a, b, *flags):
        self.text(a, b, "--report", "report.html", *flags)
        return (self.folder / "report.html").read_text()
