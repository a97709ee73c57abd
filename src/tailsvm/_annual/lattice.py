"""A compound total on one window of evenly spaced amounts, by a tilted Fourier transform.

A claim is shared between its two nearest points so that its mean is kept. With s_j its chance of
passing point j, E z^Y − 1 = (z − 1) Σ s_j z^j. Taking |z| < 1 damps what lies above the window
before it can wrap round. Nothing lies below it, since it starts under a proven floor.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy.fft import irfft, rfft

from tailsvm._annual.counts import Counts
from tailsvm._annual.cover import Cover
from tailsvm._annual.survival import Survival
from tailsvm._runtime.arrays import Array, slices

# What wraps round is damped by e^−20, and rounding errors grow by e^14 at most in the part used.
TILT = 20.0
_CELLS = 2**15  # Draws times points, transformed at once.
_SNAP = 1e-10  # Relative. An amount this close to a point is on it.
_ATOMS_TRIED = 32  # The heaviest, which set the step. The others count where they happen to fit.
_RARE = 1e-10  # A chance of the total's atoms that is not worth their cost.


@dataclass(frozen=True)
class Window:
    """The points (first + j) · step for j < size, of which the first `used` are trusted."""

    step: float
    first: int
    size: int
    used: int

    def halved(self, times: int) -> "Window":
        k = 2**times
        return Window(self.step / k, self.first * k, self.size * k, self.used * k)


@dataclass(frozen=True, eq=False)
class Lattice:
    """The total's chance of passing each used point, and its true atoms there, by row.

    The rest of a point's chance is spread evenly over the half steps on each side.
    """

    window: Window
    passing: Array
    atoms: Array | None

    def survival(self, amounts: Array, inclusive: bool = False) -> Array:
        """Return P(total > amount), or P(total ≥ amount)."""
        places = amounts / self.window.step
        snap = _SNAP * (np.abs(places) + 1)
        places = np.clip(places - self.window.first + 0.5, 0, self.window.used - 0.25)
        points = places.astype(int)
        t = places - points
        before, atom, spread = self._around(points)
        return before - t * spread - atom * (t >= 0.5 + (snap if inclusive else -snap))

    def blurred(self, amounts: Array) -> Array:
        """Return the chance of an atom that lies between the points, within a step of an amount."""
        atoms = 0 if self.atoms is None else np.cumsum(self.atoms.mean(axis=0))
        spread = self.passing.mean(axis=0) + atoms
        points = np.round(amounts / self.window.step - self.window.first).astype(int)
        near, wide = (
            spread.take(points - k - 1, mode="clip") - spread.take(points + k, mode="clip")
            for k in (2, 16)
        )
        return np.where(near > wide / 2, near, 0)

    def quantiles(self, levels: Array) -> Array:
        """Return those of the first row, and infinity past the points used."""
        # The slack keeps rounding from carrying a level that an atom just reaches to the next.
        chances = (1 - levels) * (1 + _SNAP)
        found = np.searchsorted(-np.minimum.accumulate(self.passing[0]), -chances)
        points = np.minimum(found, self.window.used - 1)
        before, atom, spread = (each[0] for each in self._around(points))
        over = before - chances - spread / 2
        past = over - np.clip(over, 0, atom)
        shifts = np.divide(past, spread, out=np.zeros(len(past)), where=spread > 0).clip(-0.5, 0.5)
        amounts = (self.window.first + points + shifts) * self.window.step
        return np.where(found < self.window.used, amounts, np.inf)

    def limited(self, limits: Array) -> Array:
        """Return E min(total, limit)."""
        places = limits / self.window.step - self.window.first
        points = places.astype(int)
        areas = np.cumsum(self.passing, axis=1)[:, points]
        inside = areas - (points + 1 - places) * self.passing[:, points]
        return (self.window.first + inside) * self.window.step

    def _around(self, points: Array) -> tuple[Array, Array, Array]:
        before = np.where(points > 0, self.passing[:, points - 1], 1)
        atom = np.zeros(before.shape) if self.atoms is None else self.atoms[:, points]
        return before, atom, before - self.passing[:, points] - atom


def transform(counts: Counts, sizes: Survival, window: Window, by_draw: bool = False) -> Lattice:
    """Return the mixture of the draws' totals, or a row for each."""
    n = window.size
    exponents = (TILT + 2j * np.pi * np.arange(n // 2 + 1)) / n  # z = exp(−exponent)
    tilt, z_less_1 = np.exp(-TILT / n * np.arange(n)), np.expm1(-exponents)
    cells, points = _atoms_on(sizes, window)
    has_atoms = _are_atoms_felt(counts, sizes, cells)
    is_smooth = not has_atoms and counts.chance_of_none(sizes.positive) < _RARE

    def spectra(draws: slice) -> Array:
        block = sizes.take(draws)
        psi = [_claim_transform(block, window, tilt, z_less_1, is_smooth)]
        if has_atoms:  # The total is at an atom when every claim is.
            masses = np.zeros((len(block), n))
            np.add.at(masses.T, points, block.steps[:, cells].T)
            psi.append(rfft(masses * tilt) - block.positive[:, None])
        # Less a unit mass at the first point, so that a small chance keeps its digits.
        logs = [counts.take(draws).log_pgf(each) + window.first * exponents for each in psi]
        found = np.expm1(logs)
        return found if by_draw else found.sum(axis=1, keepdims=True) / len(counts)

    blocks = map(spectra, slices(len(counts), _CELLS / n))
    masses = irfft(np.hstack(list(blocks)) if by_draw else sum(blocks), n)
    masses = masses[..., : window.used] / tilt[: window.used]
    atoms = np.maximum(masses[1] + (np.arange(window.used) == 0), 0) if has_atoms else None
    return Lattice(window, -np.cumsum(masses[0], axis=1), atoms)


def _claim_transform(
    sizes: Survival, window: Window, tilt: Array, z_less_1: Array, is_smooth: bool
) -> Array:
    """Return E z^Y − 1 for the claim on the lattice, limited to the window's width."""
    step = window.step
    reached = math.ceil(min(sizes.edges[-1] / step, window.size))
    passing = np.diff(sizes.limited(step * np.arange(reached + 1))) / step
    series = rfft(passing * tilt[:reached], window.size)
    if is_smooth:
        # Sharing adds variance, which a million claims multiply. A second difference takes it back.
        exact = sizes.through(Cover.layer(reached * step)).mean_of(lambda y: 2 * (y / step) / step)
        added = passing @ (2 * np.arange(reached) + 1) - exact
        series -= np.maximum(added, 0)[:, None] / 2 * z_less_1
    return z_less_1 * series


def atom_step(counts: Counts, sizes: Survival, top: float, least: float) -> float | None:
    """Return a common divisor of the heavier atoms under `top`, of at least `least`, or None."""
    masses = sizes.steps.mean(axis=0) * (sizes.edges[1:] < top)
    (cells,) = np.nonzero(masses * counts.mean.mean() > _RARE)
    if not _are_atoms_felt(counts, sizes, cells):
        return None
    step = None
    for amount in sizes.edges[1:][cells[np.argsort(-masses[cells])[:_ATOMS_TRIED]]].tolist():
        if step is None:
            step = amount if amount >= least else None
        else:
            ratio = Fraction(amount / step).limit_denominator(max(int(step / least), 1))
            if math.isclose(ratio * step, amount, rel_tol=_SNAP / 2):
                step /= ratio.denominator
    if step is None:
        return None
    rounded = float(f"{step:.9g}")  # An atom that was found by bisection lacks its last digits.
    return rounded if math.isclose(rounded, step, rel_tol=_SNAP / 10) else step


def _atoms_on(sizes: Survival, window: Window) -> tuple[Array, Array]:
    """Return the cells that end in an atom on a point, and those points."""
    (cells,) = np.nonzero(sizes.steps.any(axis=0))
    places = np.minimum(sizes.edges[1:][cells], window.size * window.step) / window.step
    points = np.round(places)
    fits = (np.abs(places - points) <= _SNAP * places) & (points < window.size)
    return cells[fits], points[fits].astype(int)


def _are_atoms_felt(counts: Counts, sizes: Survival, cells: Array) -> bool:
    """Whether a year whose claims are all at these cells' atoms has a chance that counts."""
    if len(cells) == 0:
        return False
    others = np.maximum(sizes.positive - sizes.steps[:, cells].sum(axis=1), 0)
    return counts.chance_of_none(others) - counts.chance_of_none(sizes.positive) > _RARE
