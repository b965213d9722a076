"""HCAL reconstruction and a simple simulation in NumPy and SciPy, in double precision.

It shares nothing with conch: one channel at a time, with SciPy's NNLS and least squares.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import scipy.linalg
import scipy.optimize

SOI = 3
SKIPPED = -9999.0
SLEWS = {
    "slow": (23.960177, -3.178648, 16),
    "medium": (11.977461, -1.5610227, 10),
    "fast": (9.109694, -1.075824, 6.25),
    "none": (0, 0, 0),
}
NONLINEARITY = dict.fromkeys((3, 5), (1.00985, 7.84089e-6, 2.86282e-10))
NONLINEARITY |= dict.fromkeys((4, 6), (1.00546, 6.40239e-6, 1.27011e-10))


def channel_ids():
    barrel = {ring: range(1, 5) for ring in range(1, 16)} | {16: range(1, 4)}
    endcap = {16: [4], 17: [2, 3], 18: range(1, 6), 29: range(1, 4)}
    endcap |= {ring: range(1, 7 if ring < 26 else 8) for ring in range(19, 29)}
    ids = [
        4 << 28 | part << 25 | 1 << 24 | depth << 20 | side << 19 | ring << 10 | iphi
        for part, rings in ((1, barrel), (2, endcap))
        for ring, depths in rings.items()
        for depth in depths
        for side in (0, 1)
        for iphi in range(1, 73, 2 if ring > 20 else 1)
    ]
    return np.array(sorted(ids), np.uint32)


class Chip:
    def __init__(self, starts, widths, counts, growth):
        self.mantissas = sum(counts)
        scale = growth ** np.arange(4.0)[:, None]
        ends = np.array(starts)[:, None] + scale * np.cumsum(np.repeat(widths, counts))
        self.edges = np.column_stack([starts, ends])
        lower = self.edges[:, :-1].copy()
        if self.mantissas == 64:
            lower[3, 61:] += 0.5
        last = (3 * lower[:, -1] - lower[:, -2]) / 2
        self.centres = np.column_stack([(lower[:, :-1] + lower[:, 1:]) / 2, last])

    def encode(self, counts):
        codes = np.full(counts.shape, 4 * self.mantissas - 1)
        for index, edges in reversed(list(enumerate(self.edges))):
            mantissa = np.maximum(np.searchsorted(edges, counts, "right") - 1, 0)
            codes = np.where(counts < edges[-1], index * self.mantissas + mantissa, codes)
        return codes.astype(np.uint8)


CHIPS = {
    8: Chip([-1, 57, 347, 1797], [1, 2, 3, 4, 5], [15, 7, 4, 3, 3], 5),
    11: Chip([-0.5, 171.5, 1547.5, 12555.5], [1, 2, 4, 8], [16, 20, 21, 7], 8),
}


def four(value):
    return field(default_factory=lambda: np.full(4, value))


@dataclass
class Channel:
    """One channel's conditions. Arrays go by capacitor, then range."""

    chip: int = 11
    offset: np.ndarray = field(default_factory=lambda: np.zeros((4, 4)))
    slope: np.ndarray = field(default_factory=lambda: np.full((4, 4), 0.05376))
    pedestal: np.ndarray = four(17.3)
    width: np.ndarray = four(1.5)
    effective_pedestal: np.ndarray = four(80.0)
    effective_width: np.ndarray = four(20.0)
    gain: np.ndarray = four(0.0006252)
    response: float = 1
    fc_per_photoelectron: float = 40
    noise_correlation: float = 0.26
    type: int = 0
    shape: int = 208
    summed_slices: int = 2
    status: int = 0


def qie8_channel():
    return Channel(
        chip=8,
        offset=np.tile([-0.49, 1.8, 7.2, 37.9], (4, 1)),
        slope=np.tile([0.912, 0.917, 0.922, 0.923], (4, 1)),
        pedestal=np.full(4, 3.285),
        width=np.full(4, 0.809),
        gain=np.full(4, 0.19),
        fc_per_photoelectron=0.3305,
        noise_correlation=0,
        shape=105,
    )


@dataclass
class Settings:
    """Named as the model's parameters."""

    one_pulse_prefit: bool = False
    prefit_chi2: float = 15
    effective_pedestals: bool = True
    threshold: float = 0
    mean_time: float = 0
    slew: str = "medium"
    time_sigma_sipm: float = 2.5
    time_sigma_hpd: float = 5


def read_shapes(folder):
    j = np.arange(174)
    light = 2 * np.exp(-j / 8) + 0.7 * np.exp(-j / 19) + 0.32 * np.exp(-j / 29.3)
    hpd = np.convolve(np.convolve(light, 1 + j[:4] / 4), (j * np.exp(-(j**2) / 81))[:36])
    shapes = {number: np.loadtxt(folder / f"pulse_shape_{number}.txt") for number in (207, 208)}
    return {number: np.pad(h / h.sum(), (0, 300)) for number, h in (shapes | {105: hpd}).items()}


def slew(charge, name="medium"):
    start, slope, most = SLEWS[name]
    return np.clip(start + slope * np.log(np.maximum(charge, 1)), 0, most)


def shares(h, delay):
    """For each delay, the share of the slices 0 to 11 of a grid whose sample of interest is 4."""
    u = 92.5 + np.asarray(delay, float)[..., None]
    n = np.ceil(u).astype(int)
    b = np.where(n - u < 0.5, -1, 0)
    g = n - u - b - 0.5
    d, later = 24 - n % 25, np.arange(12) - n // 25
    total = np.concatenate([[0], np.cumsum(h)])
    first = total[d + b + 1] + (b == -1) * h[0] + g * (h[d + 1 + b] - h[0])
    k = np.maximum(d + 1 + b + 25 * (later - 1), 0)
    rest = total[k + 25] - total[k] + g * (h[k + 25] - h[k])
    return np.where(later < 0, 0, np.where(later == 0, first, rest))


def bin_size(charges, mantissa):
    steps = np.diff(charges)
    if mantissa in (0, len(charges) - 2):
        return steps[mantissa]
    if mantissa in (1, len(charges) - 1):
        return steps[mantissa - 1]
    up, down = steps[mantissa], steps[mantissa - 1]
    if abs(up - down) < 0.01 * (up + down) / 2:
        return (up + down) / 2
    return up if abs(up - steps[mantissa + 1]) < abs(down - steps[mantissa - 2]) else down


def signal_and_noise(codes, capacitors, soi, channel, settings):
    chip = CHIPS[channel.chip]
    ranges, mantissas = np.divmod(codes.astype(int) % (4 * chip.mantissas), chip.mantissas)
    offset, slope = channel.offset[capacitors, ranges], channel.slope[capacitors, ranges]
    scales = (chip.centres[ranges] - offset[:, None]) / slope[:, None]
    raw = scales[np.arange(8), mantissas]
    bins = np.array([bin_size(*each) for each in zip(scales, mantissas, strict=True)])

    pedestal, widths = channel.pedestal[capacitors], channel.width
    if channel.chip == 11:
        fired = (raw - pedestal)[soi : soi + 3].sum() / channel.fc_per_photoelectron
        correction = np.polyval(NONLINEARITY.get(channel.type, (1, 0, 0))[::-1], fired)
        raw = (raw - pedestal) * correction + pedestal
        if settings.effective_pedestals:
            pedestal, widths = channel.effective_pedestal[capacitors], channel.effective_width
    y, w = raw - pedestal, widths[capacitors]

    noise = np.diag(bins**2 / 12 + w**2 + np.where(y > w, y * channel.fc_per_photoelectron, 0))
    adjacent = np.diag(channel.noise_correlation * w[:-1] * w[1:], 1)
    return y, noise + (adjacent + adjacent.T if channel.noise_correlation else np.mean(widths**2))


def method_0(energies, soi, slices):
    summed = energies[soi : soi + slices]
    peak = soi + int(summed.argmax())
    here, after = np.append(energies, 0)[peak : peak + 2]
    time = 25 * (peak - soi * (slices < 8))
    return summed.sum(), time + (25 * after / (here + after) if here > 0 and after > 0 else 0)


def pulse_matrix(h, delays, present):
    matrix = np.zeros((8, 8))
    for pulse, row in enumerate(shares(h, delays)):
        since = np.arange(8) - (pulse - SOI)
        inside = (since >= 0) & (since < 8) & present[pulse]
        matrix[inside, pulse] = row[since[inside] + 4 - SOI]
    return matrix


def iterate(y, noise, pulses, shifted, used):
    x, history = np.zeros(8), [0.0, 0.0]
    for _ in range(49):
        spread = [(each - pulses) * x for each in shifted]
        lower = np.linalg.cholesky(noise + sum(d @ d.T for d in spread) / 2)
        whitened = np.linalg.solve(lower, np.column_stack([pulses[:, used], y]))
        x[used] = scipy.optimize.nnls(whitened[:, :-1], whitened[:, -1])[0]
        chi2 = np.sum((whitened[:, :-1] @ x[used] - whitened[:, -1]) ** 2)
        cycles = math.isclose(chi2, history[-2], rel_tol=1e-6) and chi2 < history[-1]
        if abs(chi2 - history[-1]) < 0.001 or cycles:
            break
        history.append(chi2)
    return x, chi2


def mahi(y, noise, h, sigma, settings):
    """The in-time charge, its arrival time, chi2 and the flags."""
    delays = settings.mean_time + slew(y, settings.slew)
    pulses, late, early = (pulse_matrix(h, delays + each, y > 0) for each in (0, sigma, -sigma))
    chi2 = math.inf
    if settings.one_pulse_prefit:
        x, chi2 = iterate(y, noise, pulses, (late, early), np.arange(8) == SOI)
    needs_all = chi2 > settings.prefit_chi2
    if needs_all:
        x, chi2 = iterate(y, noise, pulses, (late, early), y > 0)
    flags = (needs_all and settings.one_pulse_prefit) << 29
    if x[SOI] == 0:
        return 0, SKIPPED, chi2, flags
    slopes = (x * (early - late) / (2 * sigma))[:, x > 0]
    shifts = scipy.linalg.lstsq(slopes, pulses @ x - y, lapack_driver="gelsy")[0]
    return x[SOI], np.clip(shifts[np.count_nonzero(x[:SOI])], -12.5, 12.5), chi2, flags


def reconstruct(codes, shapes, channel=None, settings=None, capid=0, soi=SOI):
    """One digi's hit, by the names of its fields."""
    channel, settings = channel or Channel(), settings or Settings()
    hit = {"energy": 0, "time": SKIPPED, "chi2": SKIPPED, "energyM0": 0, "timeM0": SKIPPED}
    hit["flags"] = 0
    if not 0 <= soi < 8:
        return hit
    capacitors = ((capid + np.arange(len(codes))) % 4)[-8:]
    y, noise = signal_and_noise(codes[-8:], capacitors, soi, channel, settings)
    energies = channel.gain[capacitors] * y * channel.response
    hit["energyM0"], hit["timeM0"] = method_0(energies, soi, channel.summed_slices)

    scale = channel.gain[0] * channel.response
    passes = scale * y[soi] > settings.threshold and scale * y.sum() > 0
    if soi == SOI and channel.status < 32770 and passes:
        sigma = settings.time_sigma_sipm if channel.chip == 11 else settings.time_sigma_hpd
        fit = mahi(y, noise, shapes[channel.shape], sigma, settings)
        charge, hit["time"], hit["chi2"], hit["flags"] = fit
        hit["energy"] = scale * charge
    return hit


def simulate(random, shapes, energies, pileup, channel=None, late=0.0):
    """The codes of a digi per in-time energy, in a channel whose capacitors are alike."""
    channel = channel or Channel()
    h, count = shapes[channel.shape], len(energies)
    deposits = random.exponential(1, (count, 8)) * (random.random((count, 8)) < 0.3) * pileup
    deposits[:, SOI] = energies
    charges = deposits / channel.gain[0]
    spread = charges[..., None] * shares(h, late + slew(charges * shares(h, 0)[4]))
    slices = sum(spread[:, pulse, np.maximum(np.arange(8) - pulse + 4, 0)] for pulse in range(8))

    step = channel.fc_per_photoelectron
    pedestal, width = (
        (channel.effective_pedestal[0], channel.effective_width[0])
        if channel.chip == 11
        else (channel.pedestal[0], channel.width[0])
    )
    correlation = scipy.linalg.toeplitz([1, channel.noise_correlation] + [0] * 6)
    noise = width * random.standard_normal((count, 8)) @ np.linalg.cholesky(correlation).T
    measured = step * random.poisson(slices / step) + pedestal + noise
    return CHIPS[channel.chip].encode(channel.slope[0, 0] * measured + channel.offset[0, 0])


def random_channel(random):
    """Every value differs from the ideal one, and between capacitors."""
    channel = qie8_channel() if random.random() < 0.4 else Channel()
    channel.offset = channel.offset + random.normal(0, 0.1, (4, 4))
    for name in ("slope", "pedestal", "width", "effective_pedestal", "effective_width", "gain"):
        values = getattr(channel, name)
        setattr(channel, name, values * random.normal(1, 0.02, values.shape))
    channel.response = random.uniform(0.5, 2)
    channel.fc_per_photoelectron *= random.uniform(0.8, 1.2)
    channel.noise_correlation = random.choice([0, random.uniform(-0.3, 0.4)])
    channel.type = random.integers(0, 8)
    channel.shape = random.choice([105, 207, 208])
    channel.summed_slices = random.integers(1, 11)
    channel.status = random.choice([0, 1, 32769, 32770, 1 << 31], p=[0.7, 0.1, 0.1, 0.05, 0.05])
    return channel
