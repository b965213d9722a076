"""A pixel model whose modules are moved onto the path of one track."""

import numpy as np
from support.events import table_text, write_event_model

MODULES = np.array([0, 96, 320, 1184, 1296, 1408])  # one of each of six layers
RADII = np.array([3, 7, 10, 12, 14, 16])


def telescope(folder, modules=MODULES, r=RADII, curvature=0.004):
    places = {"module": modules, "px": r, "py": curvature / 2 * r**2, "pz": 2.5 * r}
    axes = {f"r{i + 1}{j + 1}": 0 * r + (j == (i + 1) % 3) for i in range(3) for j in range(3)}
    table = table_text(places | axes | {"width_x": 0 * r})
    return write_event_model(folder, "pixel", {"modules": table})
