"""Calibration, recovery and cleaning against the reference, on CMS's geometry and dead channels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import ecal_reference as reference
from support.ecal_detector import (
    IDEAL_MODEL,
    barrel_id,
    digis_of,
    endcap_id,
    part_of,
    write_model,
)
from support.ecal_reference import Cleaning, Hit, Recovery
from support.events import join_events, refusal, run_events, simulate, split_events
from support.invariance import CPU_WAYS, assert_same_bits, device_ways
from support.server import write_repository

NOW = 1_700_000_000 << 32
EXCLUDED = {1, 3, 4, *range(8, 15)}
DEAD_CODES = set(range(10, 15))
SATURATION = [128.0, 256.0]
TRIGGER_CLEANING = {"a": 0.04, "b": -0.024, "m": 2, "d": 3}


def hits_of(result):
    fields = (
        result[f"EcalHit_{name}"].tolist() for name in ("id", "energy", "flags", "time", "extra")
    )
    return {crystal: Hit(*values) for crystal, *values in zip(*fields, strict=True)}


def assert_same_hits(result, expected, rtol=1e-5):
    assert_array_equal(result["EcalHit_id"], list(expected))
    assert_array_equal(result["EcalHit_flags"], [hit.flags for hit in expected.values()])
    for name in "energy", "time":
        values = [getattr(hit, name) for hit in expected.values()]
        assert_allclose(result[f"EcalHit_{name}"], values, rtol=rtol, atol=1e-4)
    assert_array_equal(result["EcalHit_extra"], [hit.extra for hit in expected.values()])


def test_full_readout_has_cmss_crystals_and_no_others(geometry):
    keys = np.arange(1 << 17)
    ids = np.random.default_rng(0).permutation(np.r_[0x32000000 + keys, 0x34000000 + keys])
    event = digis_of({barrel_id(1, 1): 0})
    event = {
        "EcalDigi_id": ids.astype(np.uint32),
        "EcalDigi_samples": event["EcalDigi_samples"][ids * 0],
    }
    [result] = run_events(IDEAL_MODEL, [event], outputs="EcalHit_id,EcalCount_invalidId")
    assert_array_equal(result["EcalHit_id"], sorted(geometry.ids))
    assert result["EcalCount_invalidId"] == len(ids) - 75848


def real_alphas(data):
    barrel = np.loadtxt(data / "EBLaserAlpha_fromFile.txt").tolist()
    endcap = np.loadtxt(data / "EELaserAlpha_fromFile.txt").tolist()
    alphas = {barrel_id(int(ieta), int(iphi)): alpha for ieta, iphi, alpha in barrel}
    return alphas | {endcap_id(int(x), int(y), int(z)): alpha for z, x, y, alpha in endcap}


def region_times(random):
    times = NOW + np.sort(random.integers(-1000, 1000, (92, 3)) << 32)
    times[::10, 2] = times[::10, 1]
    return times


def test_calibration_with_cmss_status_and_alphas(tmp_path, ecal_data, geometry, real_status):
    random, alphas = np.random.default_rng(1), real_alphas(ecal_data)
    unusual = [crystal for crystal, word in real_status.items() if word]
    ids = sorted({*unusual, *random.choice(geometry.ids, 1200).tolist()})
    count = len(ids)
    p, linear = (
        random.uniform(0.3, 1.2, (count, 3)).round(4),
        random.uniform(0.2, 1.9, (count, 3)).round(4),
    )
    references = random.choice([0, 0.9, 1, 1.1], count, p=[0.04, 0.32, 0.32, 0.32])
    regions, factors, shifts = (
        random.integers(1, 93, count),
        random.uniform(0.5, 2, count),
        random.normal(size=count),
    )
    times = {"laser": region_times(random), "linear": region_times(random)[::-1]}
    tables = {
        "channel_status": {"id": list(real_status), "status": list(real_status.values())},
        "laser_alpha": {"id": list(alphas), "alpha": list(alphas.values())},
        "laser": {"id": ids, **{f"p{k + 1}": p[:, k] for k in range(3)}},
        "linear": {"id": ids, **{f"l{k + 1}": linear[:, k] for k in range(3)}},
        "laser_reference": {"id": ids, "reference": references},
        "geometry": {"id": ids, "laser_region": regions},
        "intercalibration": {"id": ids, "factor": factors},
        "adc_to_gev": {"part": [1], "factor": [0.07]},
        "time_calibration": {"id": ids, "time": shifts},
        "time_offset": {"part": [0], "time": [1.5]},
    }
    for name, points in times.items():
        tables[f"{name}_times"] = {
            "region": range(1, 93),
            **{f"t{k + 1}": points[:, k] for k in range(3)},
        }
    energies = dict(zip(ids, 10 ** random.uniform(-1.5, 3.6, count), strict=True))
    delays = {crystal: random.normal(0, 0.3) for crystal in ids[::3]}
    moments = [NOW - (600 << 32), NOW + 12345, NOW + (1200 << 32)]
    digis = digis_of(energies, delays, EcalReadout_id=[], EcalReadout_flag=[])
    events = [digis | {"Event_time": np.array(now, np.uint64)} for now in moments]
    results = run_events(
        write_model(tmp_path, tables), events, amplitude_error="true", cleaning="false"
    )

    kept = [i for i, crystal in enumerate(ids) if real_status[crystal] & 31 not in EXCLUDED]
    for now, result in zip(moments, results, strict=True):
        fit = {name[8:]: values.tolist() for name, values in result.items() if "Fit" in name}
        expected, lasers = {}, []
        for i in kept:
            part, (t, lt) = (
                part_of(ids[i]),
                (own[regions[i] - 1].tolist() for own in times.values()),
            )
            laser = reference.laser_factor(
                now, (t, p[i]), (lt, linear[i]), references[i], alphas[ids[i]]
            )
            scale = (0.035, 0.07)[part] * factors[i] * laser
            lasers.append(laser)
            expected[ids[i]] = Hit(
                fit["amplitude"][i] * scale,
                reference.hit_flags(fit["flags"][i], part, laser),
                fit["jitter"][i] * 25 + shifts[i] + (1.5, 0)[part],
                reference.pack_extra(
                    fit["chi2"][i], fit["amplitudeError"][i] * scale, fit["jitterError"][i] * 25
                ),
            )
        # A last digit of the energy's error may round the other way.
        rounding = result["EcalHit_extra"].astype(int) - [hit.extra for hit in expected.values()]
        assert set(rounding.tolist()) <= {-256, 0, 256} and np.mean(rounding != 0) < 0.01
        result["EcalHit_extra"] = result["EcalHit_extra"] - rounding
        assert_same_hits(result, expected, rtol=1e-3)  # a response near 0 loses digits
        assert (
            np.median(
                abs(result["EcalHit_energy"] / [h.energy or 1 for h in expected.values()] - 1)
            )
            < 1e-6
        )
        assert result["EcalCount_excluded"] == count - len(kept) > 700
        assert 0.05 < np.mean(np.equal(lasers, 1)) < 0.6
        assert np.bitwise_or.reduce(result["EcalHit_flags"]) == 0x30065


def test_time_calibration_can_be_skipped(tmp_path):
    crystal = barrel_id(3, 4)
    model = write_model(tmp_path, {"time_calibration": {"id": [crystal], "time": [2.0]}})
    [result] = run_events(model, [digis_of({crystal: 1})], skip_time_calibration="true")
    assert result["EcalHit_time"] == result["EcalFit_jitter"] * np.float32(25) != 0


class Damaged:
    """CMS's dead channels and more, with showers, errors and trigger primitives around them."""

    def __init__(self, folder, geometry, real_status):
        self.geometry, self.random = geometry, np.random.default_rng(5)
        self.status = dict(real_status)
        barrel, endcap = geometry.ids[:61200], geometry.ids[61200:]
        for crystal in [*barrel[::211], *endcap[::301]]:
            self.status[crystal] = int(self.random.choice([10, 11, 11, 11, 12, 11 + 64]))
        units = sorted({geometry.unit[crystal] for crystal in endcap})
        for unit in units[100:120] + units[-20:] + units[::17]:
            for crystal in geometry.in_unit[unit]:
                self.status[crystal] = int(self.random.choice([13] * 9 + [14, 78, 142, 14 + 32]))
        self.bad = [crystal for crystal, word in self.status.items() if word & 31 in DEAD_CODES]
        towers = sorted({geometry.tower[crystal] for crystal in self.bad})
        steps = self.random.random((len(towers) // 2, 1024)) < 0.3
        self.tables = dict(
            zip(towers[::2], np.minimum(steps.cumsum(1) * 2, 255) + 256, strict=False)
        )
        self.model = write_model(folder, self.conditions())
        self.events = [self.make_event() for _ in range(2)]

    def conditions(self):
        ids = self.geometry.ids
        return {
            "channel_status": {"id": ids, "status": [self.status[crystal] for crystal in ids]},
            "geometry": {
                "id": ids,
                "eta": self.geometry.eta,
                "tower": [self.geometry.tower[c] for c in ids],
            },
            "tp_scale": {"part": [0, 1], "saturation": SATURATION},
            "tp_tables": {"tower": list(self.tables), "entry": list(self.tables.values())},
        }

    def tp_et(self, tower, value):
        entries = (
            np.flatnonzero(self.tables[tower] & 0xFF == value) if tower in self.tables else [value]
        )
        return (entries[0] if len(entries) else 0) * SATURATION[tower >> 7 & 127 > 17] / 1024

    def make_event(self):
        random, geometry = self.random, self.geometry
        around = {other for crystal in self.bad for other in geometry.block(crystal) if other}
        ids = random.permutation(sorted(around)).tolist()
        energies = {
            crystal: 0.6 + random.exponential(2) for crystal in ids if random.random() < 0.98
        }
        units = sorted({geometry.unit[crystal] for crystal in around})
        towers = [t for t in sorted({geometry.tower[c] for c in around}) if random.random() < 0.9]
        values = random.choice([0, 255, 1], len(towers), p=[0.1, 0.2, 0.7])
        values = np.where(values == 1, random.integers(1, 255, len(towers)), values)
        return digis_of(
            energies,
            EcalReadout_id=units,
            EcalReadout_flag=random.choice([3, 3, 3, 3, 3, 7, 7, 0, 1, 2, 5], len(units)),
            EcalError_id=[*random.choice(ids, 60), *random.choice(units, 12)],
            EcalTP_id=towers,
            EcalTP_word=values + (random.integers(0, 32, len(towers)) << 8),
        )

    def check(self, events, excluded, cleaning, choices, **settings):
        """Gives the flags that occur."""
        plain = {"excluded_codes": "none", "kill_dead_channels": "false", "recover_fe": "false"}
        preset = settings.get("preset", "offline")
        before = run_events(self.model, events, preset=preset, cleaning="false", **plain)
        after = run_events(self.model, events, outputs="EcalHit_*", **settings)
        recovery = Recovery(self.geometry, self.status, self.tp_et, **choices)
        without_hit = excluded | (DEAD_CODES if recovery.kill else set())
        for event, untreated, result in zip(events, before, after, strict=True):
            assert len(untreated["EcalHit_id"]) == len(event["EcalDigi_id"])
            hits = {
                c: h
                for c, h in hits_of(untreated).items()
                if self.status[c] & 31 not in without_hit
            }
            hits = recovery.recover(event, hits)
            Cleaning(self.geometry, **cleaning).clean(hits)
            assert_same_hits(result, hits)
        return np.concatenate([result["EcalHit_flags"] for result in after])


@pytest.fixture(scope="module")
def damaged(tmp_path_factory, geometry, real_status):
    return Damaged(tmp_path_factory.mktemp("damaged"), geometry, real_status)


def count(flags, flag):
    return np.count_nonzero(flags & flag)


def test_offline_recovers_towers(damaged):
    flags = damaged.check(damaged.events, EXCLUDED, {}, {})
    for flag in reference.FROM_TOWER, reference.DEAD, reference.TP_SATURATED, reference.L1_SPIKE:
        assert count(flags, flag) > 50


def test_the_trigger_only_removes(damaged):
    flags = damaged.check(
        damaged.events, set(), TRIGGER_CLEANING, {"fe": (False, False)}, preset="trigger"
    )
    assert count(flags, reference.DEAD) > 2000 and not count(flags, reference.FROM_TOWER)


def test_without_readout_flags_a_unit_with_a_digi_is_full(damaged):
    event = {name: values for name, values in damaged.events[0].items() if "Readout" not in name}
    event |= {name: values[:150] for name, values in event.items() if "Digi" in name}
    assert count(damaged.check([event], EXCLUDED, {}, {}), reference.FROM_TOWER) > 50


@pytest.mark.full
@pytest.mark.parametrize("kill", [True, False])
def test_each_part_has_its_own_choices(damaged, kill):
    choices = {
        "kill": kill,
        "fe": (kill, not kill),
        "vfe": (not kill, True),
        "single": (False, True),
    }
    names = {
        "kill": "kill_dead_channels",
        **{kind: f"recover_{kind}" for kind in ("fe", "vfe", "single")},
    }
    settings = {names[kind]: str(choice).strip("()").lower() for kind, choice in choices.items()}
    flags = damaged.check(damaged.events[:1], {3}, {}, choices, excluded_codes=3, **settings)
    assert count(flags, reference.DEAD) and count(flags, reference.FROM_TOWER)


@pytest.fixture(scope="module")
def forests(damaged):
    """Two models beside the ECAL's, whose answers depend on all the features."""
    xgboost = pytest.importorskip("xgboost")
    random, boosters = np.random.default_rng(3), []
    for name in "usual", "crack":
        scales = [0.4] * 8 + [50] + [170] * 9 + [360] * 9
        features = random.random((2000, 27))
        label = features @ random.normal(0, 0.3, 27)
        features = features * scales - ([0] * 9 + [85] * 9 + [0] * 9)
        settings = {"max_depth": 3, "nthread": 1, "colsample_bytree": 0.2}
        boosters.append(xgboost.train(settings, xgboost.DMatrix(features, label), 60))
        files = {"1/xgboost.json": bytes(boosters[-1].save_raw("json"))}
        files["config.pbtxt"] = f'max_batch_size: 20 input {{ name: "{name}" }}'
        write_repository(damaged.model.parent, {name: files})
    return boosters


SINGLES = {"recover_single": "true", "single_model": "usual", "single_crack_model": "crack"}


def test_forests_recover_single_crystals(damaged, forests):
    asked = []

    def predict(at_crack, features):
        asked.append(at_crack)
        return float(forests[at_crack].inplace_predict(np.array([features]))[0])

    flags = damaged.check(
        damaged.events, EXCLUDED, {}, {"single": (True, True), "forest": predict}, **SINGLES
    )
    assert count(flags, reference.FROM_NEIGHBOURS) == len(asked) > 100
    assert 10 < sum(asked) < len(asked) / 2


def test_a_missing_or_unfit_forest_is_named(damaged, forests):
    def message(**settings):
        return refusal(damaged.model, damaged.events[:1], recover_single="true", **settings)

    assert "'single_model' must name a forest" in message()
    assert "no model 'absent'" in message(single_model="absent")
    assert "needs itself" in message(single_model="ecal")
    (damaged.model.parent / "iris").symlink_to(IDEAL_MODEL.parent / "iris")
    assert "'iris' must take rows of 27" in message(single_model="usual", single_crack_model="iris")


@pytest.mark.full
def test_recovery_gives_the_same_bits_everywhere(tmp_path, damaged, forests, accelerator):
    events = join_events(tmp_path / "events.npz", damaged.events * 2)
    flags = [f"--set={name}={value}" for name, value in SINGLES.items()]
    assert_same_bits(damaged.model, events, CPU_WAYS + device_ways(accelerator), *flags)


@pytest.mark.parametrize(
    ("settings", "cuts"),
    [
        ({}, {}),
        ({"preset": "trigger"}, TRIGGER_CLEANING),
        pytest.param(
            {"cleaning_out_of_time_energy": 0.5},
            {"out_of_time_energy": 0.5},
            marks=pytest.mark.full,
        ),
    ],
)
def test_cleaning_flags_spikes(geometry, settings, cuts):
    random, energies = np.random.default_rng(4), {}
    edges = [crystal for crystal in geometry.ids[::7] if geometry.near_crack(crystal)]
    for crystal in random.choice(geometry.ids, 400).tolist() + random.choice(edges, 300).tolist():
        peak, spread = 10 ** random.uniform(0.4, 2.2), 10 ** random.uniform(-3, -1.3)
        around = [other for other in geometry.block(crystal) if other]
        energies |= {other: peak * spread * random.exponential() for other in around}
        energies |= {int(random.choice(around)): peak * random.random(), crystal: peak}
    event = digis_of(energies, {crystal: -0.5 for crystal in list(energies)[::4]})
    [before] = run_events(IDEAL_MODEL, [event], outputs="EcalHit_*", cleaning="false", **settings)
    [result] = run_events(IDEAL_MODEL, [event], outputs="EcalHit_*", **settings)
    hits = hits_of(before)
    Cleaning(geometry, **cuts).clean(hits)
    assert_same_hits(result, hits)
    flags, in_endcap = result["EcalHit_flags"], result["EcalHit_id"] >= 0x34000000
    assert min(count(flags, reference.WEIRD), count(flags, reference.DI_WEIRD)) > 30
    assert count(flags[in_endcap], reference.WEIRD) > 3
    assert bool(count(flags, reference.OUT_OF_TIME)) == ("preset" not in settings)


@pytest.mark.full
def test_simulated_spikes_are_flagged_and_showers_are_not(tmp_path):
    path = simulate(tmp_path / "events.npz", 30, "--detectors=ecal", "--signal=photon")
    spikes, showers = [], []
    for event, result in zip(
        split_events(path), run_events(IDEAL_MODEL, path, outputs="EcalHit_*"), strict=True
    ):
        large = result["EcalHit_energy"] > 5
        flagged = result["EcalHit_flags"][large] & (reference.WEIRD | reference.DI_WEIRD) != 0
        is_spike = np.isin(result["EcalHit_id"][large], event["EcalSpike_id"])
        spikes += flagged[is_spike].tolist()
        showers += flagged[~is_spike].tolist()
    assert len(spikes) > 3 and np.mean(spikes) > 0.8
    assert len(showers) > 30 and np.mean(showers) < 0.05
