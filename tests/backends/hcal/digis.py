"""Builds HCAL events and models from the reference's terms."""

import numpy as np
from backends.hcal.reference import channel_ids
from support.events import run_events, table_text, write_event_model
from support.paths import ROOT

IDEAL_MODEL = ROOT / "examples" / "models" / "hcal"
IDS = channel_ids()
PULSE = [4, 5, 3, 120, 103, 66, 48, 39]
PULSE_ENERGY = 23.1531

# Each table's columns, which are the fields of the reference's Channel.
COLUMNS = {
    "chips": ["chip"],
    "qie": ["offset", "slope"],
    "pedestals": ["pedestal", "width", "effective_pedestal", "effective_width"],
    "gains": ["gain"],
    "responses": ["response"],
    "sensors": ["fc_per_photoelectron", "noise_correlation", "type"],
    "pulse_shapes": ["shape", "summed_slices"],
    "channel_status": ["status"],
}


def event(codes, ids=None, **optional):
    """By default the digis are those of the first channels, so hits come in their order."""
    codes = np.asarray(codes, np.uint8)
    ids = np.asarray(IDS[: len(codes)] if ids is None else ids, np.uint32)
    others = {f"HcalDigi_{name}": np.asarray(values, np.int8) for name, values in optional.items()}
    return {"HcalDigi_id": ids, "HcalDigi_adc": codes, **others}


def model_with(folder, **tables):
    """Each table is given by its columns."""
    return write_event_model(folder, "hcal", {name: table_text(tables[name]) for name in tables})


def model_of(folder, ids, channels):
    tables = {
        table: {"id": ids}
        | {name: [np.ravel(getattr(each, name)).squeeze() for each in channels] for name in names}
        for table, names in COLUMNS.items()
    }
    return model_with(folder, **tables)


def hits_of(digis, model=IDEAL_MODEL, **settings):
    """One event's outputs, by the second parts of their names."""
    [result] = run_events(model, [digis], outputs="Hcal*", **settings)
    return {name.split("_")[1]: values for name, values in result.items()}
