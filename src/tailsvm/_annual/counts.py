"""The law of a year's number of claims, under each draw of the errors.

With mean m and contagion c the variance is m + c m², and E (1 + ψ)^N = (1 − c m ψ)^(−1/c). That is
Poisson at c = 0, negative binomial above, and binomial with −1/c trials below.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log1p  # NumPy's loses the digits of a small complex argument.

from tailsvm._runtime.arrays import Array

_NO_CONTAGION = 1e-100  # Stands for 0, so that one formula serves every row.
_LEAST_SIMULATED = 0.5  # Rarer claims are simulated at this rate, and their years weighted down.


@dataclass(frozen=True, eq=False)
class Counts:
    """`mean` and `contagion` have an entry for each draw."""

    mean: Array
    contagion: Array

    def __len__(self) -> int:
        return len(self.mean)

    def take(self, draws: slice) -> "Counts":
        return Counts(self.mean[draws], self.contagion[draws])

    def log_pgf(self, psi: Array) -> Array:
        """Return log E (1 + ψ)^N, for a matrix ψ with a row for each draw."""
        expected = self.mean[:, None] * psi
        if not self.contagion.any():
            return expected
        contagion = np.where(self.contagion == 0, _NO_CONTAGION, self.contagion)[:, None]
        swing = -contagion * expected
        # A fixed count has no chance of 0. The bound keeps its logarithm finite.
        return -log1p(np.where(np.abs(1 + swing) < 1e-15, 2e-16 - 1, swing)) / contagion

    def chance_of_none(self, share: Array) -> float:
        """Return the chance that no claim is of a kind, which has this share in each draw."""
        return float(np.exp(self.log_pgf(-share[:, None])).mean())

    def beside_one(self) -> "Counts":
        """Return the law of the other claims in the year of a given claim."""
        growth = 1 + self.contagion
        return Counts(self.mean * growth, self.contagion / np.where(growth > 0, growth, np.inf))

    def sample(
        self, draw: int, share: float, n: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Return n years' counts of a share of the claims, and their importance weights."""
        mean, contagion = self.mean[draw] * share, self.contagion[draw]
        if contagion < 0:
            trials = round(-1 / contagion)
            return rng.binomial(trials, min(mean / trials, 1), n), np.ones(n)
        rates = mean * (rng.gamma(1 / contagion, contagion, n) if contagion else np.ones(n))
        raised = np.maximum(rates, _LEAST_SIMULATED)
        counts = rng.poisson(raised)
        return counts, (rates / raised) ** counts * np.exp(raised - rates)
