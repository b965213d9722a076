import subprocess
import sys

import pytest
from support.paths import ROOT


@pytest.mark.parametrize(
    ("file", "line", "complaint"),
    [
        ("src/engine/a.c", '#include "base/status.h"', None),
        ("src/base/a.c", "#include <net/if.h>", None),
        ("src/backends/forest/a.c", '#include "backends/forest/fast/plan.h"', None),
        (
            "src/base/a.h",
            '#include "engine/engine.h"',
            "a.h:1: engine/engine.h is in a layer above",
        ),
        ("src/base/a.h", "#  include <engine/engine.h>", "layer above base"),
        ("src/base/a.c", '#include "base/../cli/cli.h"', "not a path from src/"),
        ("src/backends/onnx/a.c", '#include "backends/forest/forest.h"', "another back end"),
        ("include/conch/a.h", '#include "base/status.h"', "layer above conch"),
        ("src/extra/a.c", "", "not among the layers"),
    ],
)
def test_directions(tmp_path, file, line, complaint):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(line)
    command = [sys.executable, ROOT / "scripts" / "check_includes.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == (complaint is not None)
    assert (complaint or "") in result.stderr
