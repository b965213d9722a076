"""--outputs, and a config's default_outputs."""

import numpy as np
import pytest

NAMES = ["hit_x", "hit_y", "track"]
ARRAYS = {name: np.full((3, 1), i, np.float32) for i, name in enumerate(NAMES)}


def model_of(conch, **parameters):
    return conch.echo(*((name, "FP32", [1]) for name in NAMES), parameters=parameters)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], ["hit_y"]),
        (["--outputs", "*"], NAMES),
        (["--outputs", "out_hit_*"], ["hit_x", "hit_y"]),
        (["--outputs", "out_track, out_hit_x,out_track"], ["hit_x", "track"]),
        (["--outputs", "out_track", "--outputs", "out_hit_x"], ["hit_x", "track"]),
    ],
)
def test_the_chosen_outputs_come_in_the_configs_order(conch, flags, expected):
    result = conch.run(model_of(conch, default_outputs="out_hit_y"), ARRAYS, *flags)
    assert list(result) == [f"out_{name}" for name in expected]
    for name in expected:
        assert np.array_equal(result[f"out_{name}"], ARRAYS[name])


@pytest.mark.parametrize("wrong", ["out_hit", "vertex*", ""])
def test_a_name_that_matches_nothing_is_refused(conch, wrong):
    assert f"no output '{wrong}'" in conch.refusal(model_of(conch), ARRAYS, "--outputs", wrong)
    message = conch.refusal(model_of(conch, default_outputs=wrong), ARRAYS)
    assert f"'default_outputs': the model has no output '{wrong}'" in message
