"""Simulated motor portfolios, whose true relativities are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

REGIONS = {"north": 0.4, "south": -0.3, "east": 0.0, "west": 0.1}
MEAN_CLAIM = 1000.0


def age_effect(age):
    return 0.8 * np.exp(-(age - 18) / 10) + 0.15 * np.cos(age / 10)


@dataclass
class Portfolio:
    X: pd.DataFrame
    exposure: np.ndarray
    rate: np.ndarray
    counts: np.ndarray
    costs: np.ndarray
    sizes: np.ndarray

    def response(self, power):
        """y, its exposure and its true mean per exposure."""
        if power == 2:
            return self.sizes, None, self.rate * MEAN_CLAIM
        is_count = power == 1
        y = self.counts if is_count else self.costs
        return y, self.exposure, self.rate * (1 if is_count else MEAN_CLAIM)


def portfolio(n=4000, seed=0, frequency=0.4, interaction=0.0):
    """The column "noise" has no effect. Young drivers of powerful cars may have an extra one."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "region": rng.choice(list(REGIONS), n),
            "power": rng.uniform(40, 160, n),
            "noise": rng.normal(size=n),
        }
    )
    t = age_effect(X.age) + X.region.map(REGIONS) + (X.power - 100) / 200
    t += interaction * (48 - X.age) / 30 * (X.power - 100) / 60
    exposure, rate = rng.uniform(0.1, 1, n), frequency * np.exp(t.to_numpy(float))
    counts = rng.poisson(exposure * rate).astype(float)
    costs = rng.gamma(2 * counts, MEAN_CLAIM / 2)
    return Portfolio(X, exposure, rate, counts, costs, rng.gamma(2, rate * MEAN_CLAIM / 2))
