"""The `conch` command of the Python package: the program itself, but for what needs Python."""

import os
import signal
import sys

from ._flags import PROGRAM, TABLE_SUFFIXES


def main() -> None:
    words = sys.argv[1:]
    names_a_table = any(word.lower().endswith(TABLE_SUFFIXES) for word in words[1:])
    if words[:1] == ["dataset"] or (words[:1] in (["run"], ["compare"]) and names_a_table):
        from ._command_line import run_command

        sys.exit(run_command(words))
    for number in signal.SIGPIPE, signal.SIGXFSZ:  # Python ignores them, which would be inherited
        signal.signal(number, signal.SIG_DFL)
    is_triton = os.path.basename(sys.argv[0]) == "tritonserver"  # through a link to this script
    os.execv(PROGRAM, ["tritonserver" if is_triton else "conch", *words])


if __name__ == "__main__":
    main()
