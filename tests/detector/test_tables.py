"""CMS's real tables, clean and as other programs save them, against NumPy's reading."""

import subprocess

import numpy as np
import pytest
from support.paths import BUILD

TYPES = {"UINT32": np.uint32, "INT16": np.int16, "FP32": np.float32, "FP64": np.float64}

SAVINGS = {
    "clean": lambda text: text.encode(),
    "german spreadsheet": lambda text: "\r\n".join(
        ";".join(line.split()).replace(".", ",") for line in text.splitlines()
    ).encode("utf-16"),
    "quoted": lambda text: "".join(
        '"' + '","'.join(line.split()) + '"\n' for line in text.splitlines()
    ).encode("utf-8-sig"),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize(
    "name, header, kinds",
    [
        ("calo/ecal/channel_status_172409.dat", "id status\n", ["UINT32"] * 2),
        ("calo/ecal/detid_geom.dat", "id eta phi distance\n", ["UINT32"] + ["FP64"] * 3),
        ("calo/ecal/EBLaserAlpha_fromFile.txt", "ieta iphi alpha\n", ["INT16"] * 2 + ["FP32"]),
        ("pixel/modules.tsv", "", ["UINT32"] * 3 + ["FP32"] * 23),
        ("pixel/cabling.tsv", "", ["INT16"] * 5),
    ],
)
def test_real_tables(shared_data, tmp_path, name, header, kinds, saving):
    text = header + (shared_data / name).read_text()
    names, *rows = text.splitlines()
    (tmp_path / "table").write_bytes(SAVINGS[saving](text))
    fields = [f"{name}:{kind}" for name, kind in zip(names.split(), kinds, strict=True)]
    tool = BUILD / "tests" / "detector_table_tool"
    columns = zip(np.loadtxt(rows).T, kinds, strict=True)
    expected = b"".join(column.astype(TYPES[kind]).tobytes() for column, kind in columns)
    assert subprocess.check_output([tool, tmp_path / "table", *fields]) == expected
