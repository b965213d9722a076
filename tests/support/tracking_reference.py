"""The tracking's stages with NumPy, the plain way and in double precision.

Each takes the stage before it as arrays, so a test can hold one stage at a time against conch's.
"""

from collections import defaultdict

import numpy as np

from support.pixel_events import LAYER_STARTS

BAD, DUPLICATE, GOOD = range(3)
PAIRS = [(0, 1), (0, 4), (0, 7), (1, 2), (1, 4), (1, 7), (4, 5), (7, 8), (2, 3), (2, 4), (2, 7)]
PAIRS += [(5, 6), (8, 9), (0, 2), (1, 3), (0, 5), (0, 8), (4, 6), (7, 9)]

DEFAULTS = {
    "min_hits": 4,
    "triplet_pairs": [*range(19)],
    "triplet_start_pairs": [*range(8), *range(13, 19)],
    "quadruplet_pairs": [*range(13)],
    "quadruplet_start_pairs": [0, 1, 2],
    "doublet_max_dphi": [522, 730, 730, 522, 626, 626, 522, 522, 626, 626, 626, *[522] * 8],
    "doublet_min_z": [-20, 0, -30, -22, 10, -30, -70, -70, -22, 15, -30, -70, -70]
    + [-20, -22, 0, -30, -70, -70],
    "doublet_max_z": [20, 30, 0, 22, 30, -10, 70, 70, 22, 30, -15, 70, 70, 20, 22, 30, 0, 70, 70],
    "doublet_max_dr": [20, 9, 9, 20, 7, 7, 5, 5, 20, 6, 6, 5, 5, 20, 20, 9, 9, 9, 9],
    "doublet_max_z0": 12,
    "doublet_min_pt": 0.5,
    "doublet_size_cuts": True,
    "ideal_conditions": True,
    "doublet_max_size_change": [28, 20, 20],
    "doublet_min_size": [36, 28, 0],
    "doublet_max_size_error": 20,
    "doublet_size_per_slope": 15.2,
    "connection_min_pt": 0.9,
    "connection_max_theta": [0.002, 0.003],
    "connection_max_curvature": 0.0328407225,
    "connection_max_dca": [0.15, 0.25],
    "fishbone": True,
    "fishbone_min_cos2": 0.99999,
    "track_max_chi2": 10,
    "track_chi2_polynomial": [0.68177776, 0.74609577, -0.08035491, 0.00315399],
    "track_chi2_max_pt": 10,
    "track_max_tip": [0.3, 0.5],
    "track_max_zip": [12, 12],
    "track_min_pt": [0.5, 0.3],
    "vertex_min_hits": 4,
    "vertex_min_pt": 0.5,
    "vertex_max_dz": 0.07,
    "vertex_max_chi2": 9,
    "vertex_max_error": 0.01,
    "vertex_min_density": 2,
    "vertex_outlier_chi2": [50, 5000],
    "vertex_split_min_ndof": 4,
    "vertex_split_min_chi2": 9,
    "vertex_split_min_separation": 4,
}


def hits_of(event):
    hits = {name[9:]: v.astype(float) for name, v in event.items() if name.startswith("PixelHit_")}
    hits["module"] = event["PixelHit_module"].astype(int)
    return hits | {"layer": np.searchsorted(LAYER_STARTS, hits["module"], "right") - 1}


def rows_of(padded):
    return [tuple(hit for hit in row if hit >= 0) for row in padded.tolist()]


def pairs_of(cuts, kind):
    return cuts[("triplet_" if cuts["min_hits"] == 3 else "quadruplet_") + kind]


def sizes_agree(hits, cuts, pair, i, o):
    inner, outer = PAIRS[pair]
    if inner > 3 or not cuts["doublet_size_cuts"]:
        return np.ones(len(i), bool)
    si, so = hits["sizeY"][i], hits["sizeY"][o]
    if outer <= 3:
        agree = (so <= 0) | (abs(so - si) <= cuts["doublet_max_size_change"][inner])
    else:
        slope = abs((hits["z"][o] - hits["z"][i]) / (hits["r"][o] - hits["r"][i]))
        error = abs(si - np.trunc(cuts["doublet_size_per_slope"] * slope + 0.5))
        agree = (error <= cuts["doublet_max_size_error"]) & (si >= cuts["doublet_min_size"][inner])
    odd_ladder = (inner == 0) & (hits["module"][i] // 8 % 2 == 1)
    return agree | (si <= 0) | (odd_ladder & (not cuts["ideal_conditions"]))


def find_doublets(hits, cuts):
    """Rows of pair, inner hit and outer hit, from every combination of two layers' hits."""
    found = []
    for pair in pairs_of(cuts, "pairs"):
        i, o = (np.flatnonzero(hits["layer"] == layer) for layer in PAIRS[pair])
        iphi = hits["iphi"].astype(np.int16)
        steps = abs((iphi[i, None] - iphi[o]).astype(np.int32))
        near = np.nonzero(steps <= cuts["doublet_max_dphi"][pair])
        i, o, dphi = i[near[0]], o[near[1]], steps[near] * np.pi / 32768
        zi, zo, ri, ro = hits["z"][i], hits["z"][o], hits["r"][i], hits["r"][o]
        dr = ro - ri
        keep = (zi >= cuts["doublet_min_z"][pair]) & (zi <= cuts["doublet_max_z"][pair])
        keep &= (dr >= 0) & (dr <= cuts["doublet_max_dr"][pair])
        keep &= abs(zi * ro - ri * zo) <= cuts["doublet_max_z0"] * dr
        keep &= dphi**2 * (4 * (cuts["doublet_min_pt"] * 87.78) ** 2 - ri * ro) <= dr**2
        i, o = i[keep], o[keep]
        found.append(np.c_[np.full(len(i), pair), i, o][sizes_agree(hits, cuts, pair, i, o)])
    return np.concatenate(found)


def are_connected(hits, cuts, triples):
    (r1, r2, r3), (z1, z2, z3) = hits["r"][triples.T], hits["z"][triples.T]
    d = abs(r1 - r3)
    span = d**2 + (z1 - z3) ** 2
    area = abs(z1 * (r2 - r3) + z2 * (r3 - r1) + z3 * (r1 - r2))
    theta = np.take(cuts["connection_max_theta"], hits["layer"][triples[:, 1]] > 3)
    aligned = area * cuts["connection_min_pt"] * np.sqrt(span) <= theta * span * d
    p1, p2, p3 = (hits["x"] + 1j * hits["y"])[triples.T]
    a, b = p1 - p2, p3 - p2
    normal = -1j * (abs(a) ** 2 * b - abs(b) ** 2 * a)
    curvature = 2 * (a.conj() * b).imag / abs(normal)
    dca = np.take(cuts["connection_max_dca"], hits["layer"][triples[:, 0]] > 0)
    near = abs(abs(curvature * p2 + normal / abs(normal)) - 1) < dca * abs(curvature)
    return aligned & near & (curvature <= cuts["connection_max_curvature"])


def fishbone_victims(hits, cuts, doublets, joined):
    place = np.c_[hits["x"], hits["y"], hits["z"]]
    dead = np.zeros(len(doublets), bool)
    for outer in np.unique(doublets[joined, 1]):
        bones = joined[doublets[joined, 1] == outer]
        v, module = place[doublets[bones, 0]] - place[outer], hits["module"][doublets[bones, 0]]
        length = (v**2).sum(1)
        parallel = (v @ v.T) ** 2 >= cuts["fishbone_min_cos2"] * np.outer(length, length)
        rank = np.argsort(np.lexsort((bones, length)))
        dead[bones] = (parallel & (module[:, None] != module) & (rank[:, None] > rank)).any(1)
    return dead


def find_connections(hits, cuts, doublets):
    """Rows of three hits, in order."""
    by_inner = np.argsort(doublets[:, 0])
    starts = np.searchsorted(doublets[by_inner, 0], np.arange(len(hits["r"]) + 1))
    counts = np.diff(starts)[doublets[:, 1]]
    first = np.repeat(np.arange(len(doublets)), counts)
    within = np.arange(len(first)) - np.repeat(np.cumsum(counts) - counts, counts)
    second = by_inner[starts[doublets[first, 1]] + within]
    triples = np.c_[doublets[first], doublets[second, 1]]
    keep = are_connected(hits, cuts, triples)
    if cuts["fishbone"]:
        dead = fishbone_victims(hits, cuts, doublets, np.union1d(first[keep], second[keep]))
        keep &= ~dead[first] & ~dead[second]
    return np.unique(triples[keep], axis=0)


def find_tuples(hits, cuts, connections):
    onward = defaultdict(list)
    for a, b, c in connections.tolist():
        onward[a, b].append(c)

    def chains(chain):
        following = onward.get(chain[-2:], [])
        return [whole for hit in following for whole in chains((*chain, hit))] or [chain]

    starts = [PAIRS[pair] for pair in pairs_of(cuts, "start_pairs")]
    begun = [doublet for doublet in onward if tuple(hits["layer"][[*doublet]]) in starts]
    return sorted(c for doublet in begun for c in chains(doublet) if len(c) >= cuts["min_hits"])


def users_of(tuples, among, doublets):
    """For each doublet or each hit, the tuples that have it."""
    users = defaultdict(list)
    for t in among:
        for part in zip(tuples[t], tuples[t][1:], strict=False) if doublets else tuples[t]:
            users[part].append(t)
    return users.values()


def early_duplicates(tuples):
    lengths, early = np.array([len(row) for row in tuples]), np.zeros(len(tuples), bool)
    for users in users_of(tuples, range(len(tuples)), doublets=True):
        early[users] |= lengths[users] < lengths[users].max()
    return early


def find_qualities(cuts, tuples, parameters, chi2):
    lengths = np.array([len(row) for row in tuples])
    quality = np.where(early_duplicates(tuples), DUPLICATE, BAD)
    tip, zip_, longer = abs(parameters[:, 1]), abs(parameters[:, 4]), lengths > 3
    pt = 1 / np.where(quality == BAD, abs(parameters[:, 2]), np.nan)
    limit = np.polyval(cuts["track_chi2_polynomial"][::-1], pt.clip(max=cuts["track_chi2_max_pt"]))
    good = (chi2 < cuts["track_max_chi2"] * limit) & (pt > np.take(cuts["track_min_pt"], longer))
    good &= tip < np.take(cuts["track_max_tip"], longer)
    quality[good & (zip_ < np.take(cuts["track_max_zip"], longer))] = GOOD
    for users in users_of(tuples, np.flatnonzero(quality == GOOD), doublets=True):
        quality[np.delete(users, tip[users].argmin())] = DUPLICATE
    for users in users_of(tuples, np.flatnonzero(quality == GOOD), doublets=False):
        longest = lengths[users].max()
        stay = tip[users].argmin() if longest == 3 else lengths[users] == longest
        quality[np.delete(users, stay)] = DUPLICATE
    return quality


def cluster_tracks(cuts, z, variance):
    """Each track's root, or -1."""
    dz = abs(z[:, None] - z)
    close = (dz <= cuts["vertex_max_dz"]) & ~np.eye(len(z), dtype=bool)
    close &= dz**2 <= cuts["vertex_max_chi2"] * (variance[:, None] + variance)
    density = close.sum(1) * (np.sqrt(variance) <= cuts["vertex_max_error"])
    leads = (density > density[:, None]) | ((density == density[:, None]) & (z < z[:, None]))
    distance = np.where(close & leads, dz, np.inf)
    root = np.where(np.isfinite(distance).any(1), distance.argmin(1), np.arange(len(z)))
    while (root[root] != root).any():
        root = root[root]
    return np.where(density[root] >= cuts["vertex_min_density"], root, -1)


def fit_vertex(z, variance, members, limit):
    weight = (1 / variance[members]).sum()
    mean = np.average(z[members], weights=1 / variance[members])
    terms = (z[members] - mean) ** 2 / variance[members]
    members, chi2 = members[terms <= limit], terms[terms <= limit].sum()
    ndof = len(members) - 1
    weight *= ndof / chi2 if ndof > 0 and chi2 > 0 else 1
    return {"z": mean, "zErr": weight**-0.5, "chi2": chi2, "ndof": ndof, "members": members}


def split_vertex(cuts, z, variance, vertex):
    members, ndof = vertex["members"], vertex["ndof"]
    if (
        ndof < cuts["vertex_split_min_ndof"]
        or vertex["chi2"] < cuts["vertex_split_min_chi2"] * ndof
    ):
        return [members]
    z, weight, upper = z[members], 1 / variance[members], z[members] >= vertex["z"]
    for _ in range(20):
        if upper.all() or not upper.any():
            return [members]
        (z1, w1), (z2, w2) = (np.average(z[s], 0, weight[s], True) for s in (~upper, upper))
        before, upper = upper, abs(z - z1) >= abs(z - z2)
        if (before == upper).all():
            break
    apart = (z1 - z2) ** 2 / (1 / w1 + 1 / w2) >= cuts["vertex_split_min_separation"]
    return [members[~upper], members[upper]] if apart else [members]


def find_vertices(cuts, event):
    """With the primary first. `members` are rows of the event's tracks."""
    z, pt = event["Track_zip"].astype(float), event["Track_pt"].astype(float)
    variance = event["Track_covariance"][:, -1].astype(float)
    enough_hits = (event["Track_hits"] >= 0).sum(1) >= cuts["vertex_min_hits"]
    used = np.flatnonzero(enough_hits & (pt >= cuts["vertex_min_pt"]))
    roots = cluster_tracks(cuts, z[used], variance[used])
    first_limit, last_limit = cuts["vertex_outlier_chi2"]
    vertices = []
    for root in np.unique(roots[roots >= 0]):
        whole = fit_vertex(z, variance, used[roots == root], first_limit)
        parts = split_vertex(cuts, z, variance, whole)
        vertices += [fit_vertex(z, variance, part, last_limit) for part in parts if len(part)]
    vertices = [v | {"sumPt2": (pt[v["members"]] ** 2).sum()} for v in vertices if v["ndof"] >= 0]
    return sorted(vertices, key=lambda vertex: -vertex["sumPt2"])
