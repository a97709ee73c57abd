"""Default fits to simulated books with a known truth.

    python benchmarks/truth.py [--seeds N] [--first SEED] [SCENARIO ...]

A scenario holds if, over its books, each median price lies within its factor of the truth, the 90%
intervals hold the truth three times in four, and both their median width and nine errors in ten
stay within its limit. The scenarios of ../shared/truth.py run too, where that file is present.
The exit status is 1 if any falls short, other than those that the manual lists as limits.
"""

import argparse
import runpy
import sys
import warnings
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
SOURCES = "../shared/truth.py", "tests/tariff_scenarios.py", "benchmarks/truth_distributions.py"
LIMITS = "a_shape_for_each_class", "the_cover_decides_the_tail", "sixty_trades_and_their_turnover"


def scenarios():
    paths = [ROOT / source for source in SOURCES if (ROOT / source).exists()]
    return {k: v for path in paths for k, v in runpy.run_path(str(path))["SCENARIOS"].items()}


def verdict(draw, factor, width, seeds):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        books = [
            np.reshape(np.array(draw(np.random.default_rng(s)), float), (4, -1)) for s in seeds
        ]
        price, lower, upper, truth = np.stack(books, axis=1)
        bias, errors = np.median(price / truth, axis=0), np.abs(np.log(price / truth))
        covered, span = np.mean((lower <= truth) & (truth <= upper)), np.median(upper / lower)
    worst = np.exp(np.quantile(errors, 0.9, method="higher"))
    holds = np.all((1 / factor <= bias) & (bias <= factor)) and covered >= 0.75
    return holds and max(span, worst) <= width, (
        f"price ÷ truth {bias.min():.2f} to {bias.max():.2f} (limit {factor}), {covered:.0%} "
        f"covered, width {span:.3g} and a tenth off by {worst:.3g} (limit {width})"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=0)
    options, known, n_short = parser.parse_intermixed_args(), scenarios(), 0
    for name in options.names or known:
        holds, line = verdict(*known[name], range(options.first, options.first + options.seeds))
        n_short += not (holds or name in LIMITS)
        word = "holds" if holds else "SHORT, a known limit:" if name in LIMITS else "SHORT"
        print(word, f"{name}: {line}", flush=True)
    sys.exit(n_short > 0)
