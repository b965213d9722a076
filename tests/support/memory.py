"""How much memory a program takes."""

import subprocess
import sys


def peak_kilobytes(*command: object) -> int:
    """Through a second, bare Python, since a child's peak starts from its parent's size."""
    script = (
        "import os, sys; _, status, usage = os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0);"
        "print(usage[2]); sys.exit(status != 0)"
    )
    return int(subprocess.check_output([sys.executable, "-Sc", script, *map(str, command)]))
