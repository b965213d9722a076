"""The broken-line fit of one track with dense matrices, and covariances from numerical derivatives.

Points in x and y are complex numbers.
"""

import numpy as np

FIELD = 0.0114256972711507


def shift(phi, d, k, offset):
    """The azimuth and distance of a circle, for an origin at `-offset`."""
    x, y = np.real(offset), np.imag(offset)
    along, aside = x * np.cos(phi) + y * np.sin(phi), x * np.sin(phi) - y * np.cos(phi) + d
    a, u = 2 * aside + k * (aside**2 + along**2), 1 + k * d
    return np.arctan2(k * x + u * np.sin(phi), u * np.cos(phi) - k * y), a / (
        1 + np.sqrt(1 + k * a)
    )


def broken_line(path, measured, weights, kink_variances, curved):
    """The unknowns, their covariance and chi2, by least squares."""
    n = len(path)
    kinks = np.diff(np.diff(np.eye(n), axis=0) / np.diff(path)[:, None], axis=0)
    design = np.vstack([np.eye(n), kinks])
    if curved:
        design = np.c_[design, np.r_[np.zeros(n), (path[2:] - path[:-2]) / 2]]
    scale = np.sqrt(np.r_[weights, 1 / kink_variances])
    design, target = design * scale[:, None], np.r_[measured, np.zeros(n - 2)] * scale
    inverse = np.linalg.pinv(design)
    unknowns = inverse @ target
    return unknowns, inverse @ inverse.T, ((design @ unknowns - target) ** 2).sum()


def propagate(function, unknowns, covariance, kick_variance):
    """The value and covariance of function(unknowns, kick), where the kick is 0 on average."""
    at = np.r_[unknowns, 0]
    covariance = np.pad(covariance, (0, 1))
    covariance[-1, -1] = kick_variance
    steps = np.diag(0.01 * np.sqrt(np.diag(covariance)))

    def value(point):
        return np.array(function(point[:-1], point[-1]))

    jacobian = np.transpose([(value(at + h) - value(at - h)) / (2 * h.sum()) for h in steps])
    return value(at), jacobian @ covariance @ jacobian.T


def fit_track(places, errors):
    """Takes each hit's position and 3 by 3 covariance. Gives parameters, covariance and chi2."""
    places, errors = places[:4], errors[:4]
    n, p, z = len(places), places[:, 0] + 1j * places[:, 1], places[:, 2]
    a, b = p[0] - p[n // 2], p[-1] - p[n // 2]
    centre = p[n // 2] - 1j * (abs(a) ** 2 * b - abs(b) ** 2 * a) / (2 * (a.conj() * b).imag)
    rho, radius = p - centre, abs(p[0] - centre)
    e = rho / abs(rho)
    q = -1 if ((p[1] - p[0]).conj() * (p[-1] - p[-2])).imag > 0 else 1
    s = q * radius * np.angle(-centre / rho)
    m = -q * (z[-1] - z[0]) / (radius * np.angle(rho[-1] / rho[0]))
    c = 1 / np.sqrt(1 + m**2)
    length, across = c * (s + m * z), c * (z - m * s)
    t = abs(np.diff(length)) * 0.06 / 16
    scattering = 0.7 * 0.0136**2 * t * (1 + 0.038 * np.log(t)) ** 2
    scattering /= min(20, FIELD * radius) ** 2 * (1 + m**2)
    kinks = scattering[1:] + scattering[:-1]

    def weights(directions):
        return 1 / np.einsum("hi,hij,hj->h", directions, errors, directions)

    def line(u, kick):
        slope = (u[1] - u[0]) / (length[1] - length[0]) + kick
        return (m + slope) / (1 - slope * m), (u[0] - slope * length[0]) / (c * (1 - slope * m))

    def circle(u, kick):
        first, second = p[:2] + (u[:2] - (abs(rho[:2]) - radius)) * e[:2]
        h, k = second - first, q * (1 / radius + u[-1])
        d = -q * (radius - np.sqrt(radius**2 - abs(h) ** 2 / 4))
        phi, d = shift(np.angle(h), d, k, h / 2)
        return *shift(phi + kick, d, k, first), k / FIELD

    w = weights(c * np.c_[-m * e.imag, m * e.real, np.ones(n)])
    *solution, line_chi2 = broken_line(length, across, w, kinks, curved=False)
    of_line = propagate(line, *solution, scattering[0])
    w = weights(np.c_[e.real, e.imag, np.zeros(n)])
    *solution, circle_chi2 = broken_line(s, abs(rho) - radius, w, kinks / c**2, curved=True)
    of_circle = propagate(circle, *solution, scattering[0] / c**2)

    covariance = np.zeros((5, 5))
    covariance[:3, :3], covariance[3:, 3:] = of_circle[1], of_line[1]
    return np.r_[of_circle[0], of_line[0]], covariance, (line_chi2 + circle_chi2) / (2 * n - 5)
