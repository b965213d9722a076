"""What an ensemble adds to each of its steps: chains of a model that does nothing."""

import os
import subprocess
import tempfile
from pathlib import Path

BUILD = Path(os.environ.get("CONCH_BUILD", Path(__file__).resolve().parents[2] / "build"))
PROGRAM = BUILD / "bench" / "ensemble_timing"
LENGTHS = 1, 4, 16
GOAL_US = 5


def ports(output: str) -> str:
    return "".join(
        f'{kind} {{ name: "{name}" data_type: TYPE_FP32 dims: -1 }}\n'
        for kind, name in (("input", "x"), ("output", output))
    )


def chain(length: int) -> str:
    tensors = ["x", *(f"t{i}" for i in range(length))]
    steps = "".join(
        f'step {{ model_name: "alone" model_version: -1 input_map {{ key: "x" value: "{before}" }}'
        f' output_map {{ key: "y" value: "{after}" }} }}\n'
        for before, after in zip(tensors, tensors[1:], strict=False)
    )
    return f'platform: "ensemble"\n{ports(tensors[-1])}ensemble_scheduling {{ {steps} }}'


def main() -> None:
    configs = {"alone": 'backend: "relay"\n' + ports("y")}
    configs |= {f"chain{length}": chain(length) for length in LENGTHS}
    with tempfile.TemporaryDirectory(prefix="conch-bench-") as folder:
        for name, config in configs.items():
            (Path(folder) / name / "1").mkdir(parents=True)
            (Path(folder) / name / "config.pbtxt").write_text(config)
        print(f"{'tensor':>10}{'steps':>7}{'request µs':>12}{'alone µs':>10}{'added a step':>14}")
        for width in 4, 1 << 20:
            output = subprocess.check_output([str(PROGRAM), folder, str(width), *configs])
            alone, *chains = (float(line) / 1e3 for line in output.split())
            for length, whole in zip(LENGTHS, chains, strict=True):
                added = whole / length - alone
                verdict = "met" if added < GOAL_US else "MISSED"
                print(
                    f"{4 * width:>8} B{length:>7}{whole:>12.2f}{alone:>10.2f}{added:>11.2f} µs"
                    f"  under {GOAL_US} µs: {verdict}"
                )


if __name__ == "__main__":
    main()
