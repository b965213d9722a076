"""ECAL reconstruction in double precision, one digi or hit at a time, to hold conch against."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import NDArray
from scipy.linalg import toeplitz
from scipy.optimize import nnls

from support.ecal_detector import (
    ALPHA,
    BARREL,
    BETA,
    ENDCAP,
    Channel,
    Floats,
    Geometry,
    analytic_shape,
    cell_of,
    numbers,
    part_of,
    pulse_matrix,
)
from support.events import Arrays

Samples = NDArray[np.uint16]

FIT_SATURATED, FIT_OUT_OF_TIME, FIT_X6, FIT_X1 = 2, 4, 16, 32
GOOD, OUT_OF_TIME, POOR_CALIBRATION, SATURATED = 1, 1 << 2, 1 << 5, 1 << 6
FROM_NEIGHBOURS, FROM_TOWER, DEAD, TP_SATURATED = 1 << 8, 1 << 9, 1 << 10, 1 << 12
L1_SPIKE, WEIRD, DI_WEIRD, HAS_X6, HAS_X1 = (1 << bit for bit in range(13, 18))

POLYNOMIALS = [
    Polynomial(
        numbers("-2.015452 3.130702 -12.3473 41.88921 -82.83944 91.01147 -50.35761 11.05621")
    ),
    Polynomial(
        numbers("-2.390548 3.553628 -17.62341 67.67538 -133.213 140.7432 -75.41106 16.20277")
    ),
]
PHASE2_WEIGHTS = numbers("""
    -.121016 -.119899 -.120923 -.0848959 .261041 .509881 .373591 .134899
    -.0233605 -.0913195 -.112452 -.118596 -.121737 -.121737 -.121737 -.121737
    .429452 .442762 .413327 .858327 4.42324 2.04369 -3.42426 -4.16258
    -2.36061 -.725371 .0727267 .326005 .402035 .404287 .434207 .422775
""").reshape(2, 16)


@dataclass
class Fit:
    amplitude: float = 0
    chi2: float = 0
    pedestal: float = 0
    flags: int = 0
    out_of_time: Floats = field(default_factory=lambda: np.zeros(10))


def split_samples(samples: Samples) -> tuple[Floats, NDArray[np.int64], NDArray[np.int64]]:
    """The counts, the gain ids, and each sample's place in the conditions."""
    gain_id = (samples >> 12 & 3).astype(np.int64)
    return (samples & 4095).astype(float), gain_id, np.where(gain_id, gain_id - 1, 2)


def fit_pulses(signal: Floats, noise: Floats, channel: Channel) -> tuple[Floats, float]:
    pulses, x, chi2 = pulse_matrix(channel.template), np.zeros(10), 0.0
    padded = np.pad(channel.covariance, (7, 0))
    for _ in range(50):
        shapes = (x[p] ** 2 * padded[9 - p : 19 - p, 9 - p : 19 - p] for p in range(10))
        lower = np.linalg.cholesky(noise + sum(shapes))
        whitened = np.linalg.solve(lower, np.column_stack([pulses, signal]))
        x, distance = nnls(whitened[:, :10], whitened[:, 10])
        chi2, before = distance**2, chi2
        if abs(chi2 - before) < 0.001:
            break
    return x, chi2


def multifit(samples: Samples, channel: Channel, max_sample: bool) -> Fit:
    adc, gain_id, k = split_samples(samples)
    signal = (adc - channel.mean[k]) * channel.gain[k]
    fit = Fit(flags=FIT_X6 * (2 in gain_id) + FIT_X1 * (3 in gain_id))
    if 0 in gain_id:
        fit.amplitude = 49140 if list(gain_id).index(0) == 5 else signal[5]
        fit.flags |= FIT_SATURATED
        return fit
    fit.pedestal = channel.mean[k[5]]
    if fit.flags and max_sample:
        fit.amplitude = signal[5] / channel.template[2]
    elif channel.rms[0]:
        noise = (channel.gain[k[5]] * channel.rms[k[5]]) ** 2 * toeplitz(channel.correlation[k[5]])
        fit.out_of_time, fit.chi2 = fit_pulses(signal, noise, channel)
        fit.amplitude, fit.out_of_time[5] = fit.out_of_time[5], 0
    return fit


def timing_samples(samples: Samples, channel: Channel) -> tuple[Floats, Floats, int, float]:
    """Values, errors, how many samples gave the pedestal, and the largest sample's error."""
    adc, gain_id, k = split_samples(samples)
    mean, n = channel.mean.copy(), 1
    usable = (gain_id == 1) & channel.used
    if usable[0]:
        n = 2 if usable[1] and abs(adc[1] - adc[0]) < 3 * channel.rms[0] else 1
        mean[0] = adc[:n].mean()
    a = np.where(channel.used, (adc - mean[k]) * channel.gain[k], 1e-9)
    e = np.where(channel.used & (channel.rms[k] > 0), channel.rms[k] * channel.gain[k], 1e9)
    e_max = e[np.argmax(a)]
    if channel.part == BARREL:
        slewed = np.flatnonzero((gain_id[1:] > gain_id[:-1]) & channel.used[1:])
        a[slewed], e[slewed] = 1e-9, 1e9
    return a, e, n, e_max


def weighted_mean(values: Floats, errors: Floats) -> Floats:
    return np.array([np.average(values, weights=errors**-2), np.sum(errors**-2) ** -0.5])


def ratio_time(samples: Samples, channel: Channel) -> Floats:
    """The time of the peak and its error, in samples, of a digi that is not saturated."""
    a, e, n, e_max = timing_samples(samples, channel)
    alpha, beta, w = ALPHA[channel.part], BETA[channel.part], e**-2
    given_up = np.array([5.0, -999])

    def judge(times: Floats) -> tuple[Floats, Floats]:
        f = analytic_shape(channel.part, np.arange(10) - times[:, None])
        norm = f**2 @ w
        amplitude = f @ (w * a) / np.where(norm, norm, 1)
        return amplitude, (a - amplitude[:, None] * f) ** 2 @ w / 10

    i, j = np.nonzero(np.triu(np.outer(a > 1, a > 1), 1))
    ratio, most = a[i] / a[j], np.exp((j - i) / beta) - 0.001
    sigma = np.sqrt(
        ratio**2 * ((e[i] / a[i]) ** 2 + (e[j] / a[j]) ** 2)
        + (e[j] * (a[i] - a[j]) / a[j] ** 2) ** 2 / n
        + (0.289 / a[j]) ** 2
    )
    kept = (sigma < 1) & (ratio > 0.001) & (ratio < most)
    i, k, ratio, sigma, most = i[kept], (j - i)[kept], ratio[kept], sigma[kept], most[kept]
    ends = np.array([np.maximum(ratio - sigma, 0.001), np.minimum(ratio + sigma, most)])
    tau = i + alpha * beta - k / (np.exp((k / beta - np.log(ends)) / alpha) - 1)
    times, errors = tau.mean(0), abs(tau[0] - tau[1]) / 2
    q = judge(times)[1]
    valid = (times > 0) & (errors > 0) & (q > 0)
    if not valid.any():
        return given_up
    best = valid & (q < q[valid].min() + 1)
    first = weighted_mean(times[best], errors[best])
    (amplitude,), (q_first,) = judge(first[:1])
    if q_first > (w @ a**2 - (w @ a) ** 2 / w.sum()) / 10:
        return given_up

    s, u = amplitude / e_max, POLYNOMIALS[channel.part]
    close = (k == 1) & (ratio >= 0.2) & (ratio <= 1.4)
    if s <= 5 or not close.any():
        return first
    second = weighted_mean((i - u(ratio))[close], (sigma * abs(u.deriv()(ratio)))[close])
    return second if s > 10 else (first * (10 - s) + second * (s - 5)) / 5


def widths_late(part: int, ns: float, amplitude: float, rms: float) -> float:
    """0 for a pulse that is too small to be tested."""
    if amplitude <= 10 * rms:
        return 0
    return ns / math.hypot((28.5, 31.8)[part] * rms / amplitude, (0.6, 1.0)[part])


def laser_factor(
    now: int,
    laser: tuple[Sequence[int], Floats],
    linear: tuple[Sequence[int], Floats],
    reference: float,
    alpha: float,
) -> float:
    """`laser` and `linear` are three times and the values at them."""
    responses = []
    for t, p in laser, linear:
        i = 0 if now < t[1] else 1
        if not reference or t[i] == t[i + 1]:
            return 1
        responses.append((p[i] + (now - t[i]) * (p[i + 1] - p[i]) / (t[i + 1] - t[i])) / reference)
    response, drift = responses[0], responses[1] if 0.1 <= responses[1] <= 2 else 1
    return 1 / ((response / drift) ** alpha * drift) if response > 0 else 1


def rounded(value: float) -> int:
    return math.floor(value + 0.5)


def pack_extra(chi2: float, energy_error: float, time_error_ns: float) -> int:
    extra = rounded(min(chi2, 64) / 64 * 127)
    if energy_error > 0.001:
        decade = sum(10.0**power <= energy_error for power in range(-2, 7))
        extra |= ((decade << 10 | rounded(energy_error * 10.0 ** (5 - decade))) & 0x1FFF) << 8
    if time_error_ns >= 5:
        extra |= 0xFF << 24
    elif time_error_ns > 0:
        units = time_error_ns * 1000 / 1.26008
        exponent = max(0, int(math.log2(units)) - 4)
        byte = exponent << 5 | rounded(units / 2**exponent)
        extra |= {0xFF: 0xFE, 0: 1}.get(byte, byte) << 24
    return extra


def hit_flags(fit_flags: int, part: int, laser: float) -> int:
    names = {FIT_SATURATED: SATURATED, FIT_OUT_OF_TIME: OUT_OF_TIME, FIT_X6: HAS_X6, FIT_X1: HAS_X1}
    flags = sum(flag for source, flag in names.items() if fit_flags & source)
    flags |= 0 if flags & (SATURATED | OUT_OF_TIME) else GOOD
    return flags | (0 if 0.5 <= laser <= (3, 8)[part] else POOR_CALIBRATION)


@dataclass
class Hit:
    energy: float = 0
    flags: int = DEAD
    time: float = 0
    extra: int = 10


@dataclass
class Recovery:
    """The choices are pairs, for barrel and endcap."""

    geometry: Geometry
    status: Mapping[int, int]
    tp_et: Callable[[int, int], float]  # of a tower and its compressed value
    kill: bool = True
    fe: tuple[bool, bool] = (True, True)
    vfe: tuple[bool, bool] = (False, False)
    single: tuple[bool, bool] = (False, False)
    forest: Callable[[bool, list[float]], float] = lambda at_crack, features: math.nan

    def candidates(self, event: Arrays) -> tuple[list[int], list[int]]:
        if "EcalReadout_id" in event:
            full = set(event["EcalReadout_id"][event["EcalReadout_flag"] & 3 == 3].tolist())
        else:
            full = {self.geometry.unit[crystal] for crystal in event["EcalDigi_id"].tolist()}
        errors = set(event["EcalError_id"].tolist())
        crystals, units = set(), set()
        for unit in full:
            for crystal in self.geometry.in_unit[unit]:
                code = self.status[crystal] & 31
                if code in (10, 11, 12) or crystal in errors or unit in errors:
                    crystals.add(crystal)
                if code in (13, 14) or unit in errors:
                    units.add(unit)
        return sorted(crystals), sorted(units)

    def single_hit(self, crystal: int, hits: Mapping[int, Hit]) -> Hit:
        block = [
            other for other in self.geometry.block(crystal) if other in hits or other == crystal
        ]
        around = [hits[other].energy for other in block if other and other != crystal]
        if part_of(crystal) == ENDCAP or len(around) < 8 or min(around) < 0.7:
            return Hit()
        ieta, iphi, _ = cell_of(crystal)
        at_crack = abs(ieta) in (1, 24, 25, 26, 44, 45, 46, 64, 65, 66, 84, 85) or iphi % 20 == 0
        cells = [cell_of(other) for other in block if other]
        features = [energy / sum(around) for energy in around] + [sum(around)]
        features += [cell[0] for cell in cells] + [cell[1] for cell in cells]
        return Hit(math.exp(self.forest(at_crack, features)), FROM_NEIGHBOURS)

    def unbarred(self, crystals: list[int]) -> set[int]:
        return {crystal for crystal in crystals if self.status[crystal] not in (14, 78, 142)}

    def barrel_hits(self, unit: int, words: Mapping[int, int]) -> dict[int, Hit]:
        if unit not in words:
            return {}
        value = words[unit] & 0xFF
        flags = FROM_TOWER + TP_SATURATED * (value == 0xFF) + L1_SPIKE * (words[unit] >> 12 & 1)
        return {
            crystal: Hit(
                self.tp_et(unit, value) / 25 * self.geometry.cosh_eta(crystal), flags, 0, 0
            )
            for crystal in self.unbarred(self.geometry.in_unit[unit])
        }

    def endcap_hits(
        self, unit: int, words: Mapping[int, int], hits: Mapping[int, Hit]
    ) -> dict[int, Hit]:
        def et(crystals: set[int]) -> float:
            return sum(hits[c].energy / self.geometry.cosh_eta(c) for c in crystals if c in hits)

        dead, remembered = self.unbarred(self.geometry.in_unit[unit]), set()
        total, flags = 0.0, FROM_TOWER
        for tower in {self.geometry.tower[crystal] for crystal in dead} & set(words):
            v, ring = self.unbarred(self.geometry.in_tower[tower]), tower >> 7 & 127
            value, m = words[tower] & 0xFF, 2 if ring > 26 else 1
            if value == 0:
                dead -= v
            elif value == 0xFF and v - dead:
                total += m * et(v - dead) * (len(v) / len(v - dead) - 1)
            elif value == 0xFF:
                total += m * self.tp_et(tower, value) / math.cosh(ring)
            else:
                total += m * self.tp_et(tower, value)
                remembered |= v
            flags |= TP_SATURATED * (value == 0xFF)
        total -= et(remembered - dead)
        return {c: Hit(total * self.geometry.cosh_eta(c) / len(dead), flags, 0, 0) for c in dead}

    def recover(self, event: Arrays, reconstructed: Mapping[int, Hit]) -> dict[int, Hit]:
        crystals, units = self.candidates(event)
        words = dict(zip(event["EcalTP_id"].tolist(), event["EcalTP_word"].tolist(), strict=True))
        new: dict[int, Hit] = {}
        # Unlike CMS's, a neighbour that is itself to be replaced never counts.
        trusted = {c: hit for c, hit in reconstructed.items() if c not in crystals}
        for crystal in crystals:
            part, is_vfe = part_of(crystal), self.status[crystal] & 31 == 12
            if not (self.vfe if is_vfe else self.single)[part]:
                new |= {crystal: Hit()} if self.kill else {}
            elif not is_vfe:
                new[crystal] = self.single_hit(crystal, trusted)
            elif part == BARREL:
                new[crystal] = Hit()
        for unit in units:
            part = part_of(self.geometry.in_unit[unit][0])
            if not self.fe[part]:
                made = {crystal: Hit() for crystal in self.geometry.in_unit[unit] if self.kill}
            elif part == BARREL:
                made = self.barrel_hits(unit, words)
            else:
                made = self.endcap_hits(unit, words, {**reconstructed, **new})
            new = made | new
        return dict(sorted({**reconstructed, **new}.items()))


@dataclass
class Cleaning:
    geometry: Geometry
    a: float = 0.02
    b: float = 0.02
    m: float = 1
    d: float = 2.5
    out_of_time_energy: float = 1e9

    def sides(self, crystal: int, hits: Mapping[int, Hit]) -> dict[int, Hit]:
        steps = [self.geometry.step(crystal, *by) for by in ((1, 0), (-1, 0), (0, 1), (0, -1))]
        least = (0.08, 0.30)[part_of(crystal)]
        return {c: hits[c] for c in steps if c and c in hits and hits[c].energy >= least}

    def s4(self, crystal: int, hits: Mapping[int, Hit]) -> float:
        most = (self.out_of_time_energy, math.inf)[part_of(crystal)]
        sides = self.sides(crystal, hits).values()
        return sum(h.energy for h in sides if not (h.flags & OUT_OF_TIME and h.energy > most))

    def flag(self, crystal: int, hits: Mapping[int, Hit]) -> int:
        part, energy, crack = (
            part_of(crystal),
            hits[crystal].energy,
            self.geometry.near_crack(crystal),
        )
        if energy < (4, 15)[part] * (self.m if crack else 1):
            return 0
        a, b = (self.a, self.b) if part == BARREL else (0.02, -0.0125)
        s4 = self.s4(crystal, hits)
        if s4 / energy < (a * math.log10(energy) + b) / (self.d if crack else 1):
            return WEIRD
        if part == ENDCAP or energy < (20 if crack else 10):
            return 0
        if sides := self.sides(crystal, hits):
            partner = max(sides, key=lambda side: sides[side].energy)
            s4, energy = s4 + self.s4(partner, hits), energy + sides[partner].energy
        return DI_WEIRD if s4 / energy - 1 < 0.04 / (3 if crack else 1) else 0

    def clean(self, hits: Mapping[int, Hit]) -> None:
        for crystal, hit in hits.items():
            if flag := self.flag(crystal, hits):
                hit.flags = hit.flags & ~GOOD | flag
