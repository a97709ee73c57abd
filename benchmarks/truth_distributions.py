"""Claims with a known distribution, as they are really recorded. `make truth` runs them.

`SCENARIOS` has, by name: a function from a generator to (estimate, lower, upper, truth), with 90%
intervals; the factor within which the median estimate must lie; and the widest interval allowed.
"""

import numpy as np
import pandas as pd
from scipy import stats

from tailsvm import DistributionRegressor

SCENARIOS = {}


def scenario(factor, width):
    def add(draw):
        SCENARIOS[draw.__name__] = draw, factor, width
        return draw

    return add


def fit(X, y, **options):
    return DistributionRegressor(n_jobs=1).fit(X and pd.DataFrame(X), y, **options)


def priced(d, limit, attachment, survivals):
    """A layer's price and interval in each row of d, and the area under each true survival."""
    amounts = attachment + limit * (np.arange(4000) + 0.5) / 4000
    truth = [limit * survival(amounts).mean() for survival in survivals]
    return d.layer(limit, attachment), *d.layer_interval(limit, attachment, 0.9), truth


def at(model, **columns):
    return model.predict_distribution(pd.DataFrame(columns))


def lognormal(median, sigma=1.0):
    return stats.lognorm(sigma, scale=median)


def either(chance, rare, usual):
    """The survival function of a mixture."""
    return lambda v: chance * rare.sf(v) + (1 - chance) * usual.sf(v)


@scenario(1.2, 4)
def half_are_round_estimates(rng, n=4000):
    """Open claims carry reserves in steps of 5,000, and sizes follow a feature."""
    x = rng.random(n)
    y = lognormal(8000 * np.exp(1.5 * x)).rvs(random_state=rng)
    y = np.where(rng.random(n) < 0.5, np.maximum(np.round(y / 5000), 1) * 5000, y)
    laws = [lognormal(8000 * np.exp(1.5 * each)).sf for each in (0.2, 0.8)]
    return priced(at(fit({"x": x}, y), x=[0.2, 0.8]), 200_000, 100_000, laws)


@scenario(1.25, 4)
def two_benefits_by_age(rng, n=4000):
    """Death pays 300,000 and grows commoner with age. Disability pays 150,000."""
    age, kind = rng.uniform(20, 70, n), rng.random(n)
    usual = stats.gamma(1.5, scale=8000)
    y = np.where(kind < age / 1000, 300_000, usual.rvs(n, random_state=rng))
    y = np.where(kind > 0.97, 150_000, y)

    def law(age):
        return lambda v: age / 1000 * (v < 3e5) + 0.03 * (v < 1.5e5) + 0.93 * usual.sf(v)

    return priced(at(fit({"age": age}, y), age=[30, 60]), 400_000, 100_000, [law(30), law(60)])


@scenario(1.3, 6)
def injuries_grow_commoner_with_speed(rng, n=6000):
    """The chance of a large claim follows one feature, and the ordinary size another."""
    speed, value = rng.random(n), rng.random(n)
    large, usual = lognormal(200_000, 0.8), lambda value: lognormal(2000 * np.exp(1.5 * value), 0.9)
    y = usual(value).rvs(random_state=rng)
    y = np.where(rng.random(n) < 0.01 * 8**speed, large.rvs(n, random_state=rng), y)
    d = at(fit({"speed": speed, "value": value}, y), speed=[0.2, 0.8], value=[0.8, 0.2])
    laws = [either(0.01 * 8**s, large, usual(v)) for s, v in [(0.2, 0.8), (0.8, 0.2)]]
    return priced(d, 500_000, 100_000, laws)


@scenario(1.3, 6)
def a_shape_for_each_class(rng, n=9000):
    kind, shapes = rng.integers(3, size=n), np.array([0.2, 0.4, 0.7])
    y = stats.genpareto(shapes[kind], scale=1e4).rvs(random_state=rng)
    d = at(fit({"kind": kind.astype(str)}, y), kind=["0", "1", "2"])
    return priced(d, 200_000, 80_000, [stats.genpareto(each, scale=1e4).sf for each in shapes])


@scenario(1.15, 3)
def limits_and_deductibles_by_segment(rng, n=6000):
    is_firm, x = rng.random(n) < 0.4, rng.random(n)
    y = lognormal(5000 * np.exp(x + 0.5 * is_firm), 1.3).rvs(random_state=rng)
    low = np.where(is_firm, rng.choice([2500, 10_000], n), rng.choice([0, 1000], n))
    high, seen = rng.choice([50_000, 250_000], n), y > low
    X = {"is_firm": is_firm[seen], "x": x[seen]}
    model = fit(X, np.minimum(y, high)[seen], censored=(y >= high)[seen], truncated_at=low[seen])
    laws = [lognormal(5000 * np.exp(0.5 + each), 1.3).sf for each in (0, 0.5)]
    return priced(at(model, is_firm=[False, True], x=0.5), 150_000, 50_000, laws)


@scenario(1.2, 60)
def a_segment_seen_only_far_out(rng, n=1500):
    """One severity, recorded above 1 in one segment and above 5 in the other."""
    low = np.where(np.arange(n) % 3, 1.0, 5.0)
    X, law = {"segment": np.where(low > 1, "b", "a")}, stats.pareto(1.5)
    model = fit(X, low * law.rvs(n, random_state=rng), truncated_at=low)
    return priced(at(model, segment=["a", "b"]), 10, 10, [law.sf] * 2)


def exposure_curve(c):
    """The survival function of a damage ratio under Bernegger's curve with the parameter c."""
    b, g = np.exp(3.1 - 0.15 * c * (1 + c)), np.exp(c * (0.78 + 0.12 * c))
    return lambda ratio: (ratio < 1) * (1 - b) / ((g - 1) * b ** (1 - ratio.clip(0, 1)) + 1 - g * b)


def of_a_book(rng, c, n):
    survival, insured = exposure_curve(c), rng.lognormal(13, 1, n).round(-3)
    ratios = np.append(0, np.geomspace(1e-6, 1 - 1e-12, 2000))
    y = insured * np.interp(-rng.random(n), -survival(ratios), ratios, right=1)
    X = {"age": rng.uniform(0, 80, n)}
    d = fit(X, y, maximum=insured).predict_distribution(pd.DataFrame(X), insured).pooled()
    return priced(d, 1e6, 5e5, [lambda v: survival(v[::20, None] / insured).mean(axis=1)])


@scenario(1.1, 1.8)
def an_exposure_curve(rng):
    return of_a_book(rng, 3.0, 4000)


@scenario(1.1, 1.5)
def an_exposure_curve_with_many_total_losses(rng):
    return of_a_book(rng, 1.5, 3000)


@scenario(1.15, 2.5)
def policy_limits_as_maxima(rng, n=4000):
    """The sizes do not depend on the limits."""
    law, limits = stats.lomax(1.6, scale=20_000), rng.choice([5e4, 1e5, 5e5], n)
    model = fit(None, np.minimum(law.rvs(n, random_state=rng), limits), maximum=limits)
    laws = [lambda v, top=top: law.sf(v) * (v < top) for top in (1e5, 5e5)]
    return priced(model.predict_distribution(None, [1e5, 5e5]), 300_000, 60_000, laws)


@scenario(1.2, 3)
def inflation_by_date(rng, n=3000):
    """Claims grow by 7% a year, and the layer is priced for 18 months after the last."""
    days, area = rng.integers(3650, size=n), rng.choice(list("abc"), n)
    law = lambda days: lognormal(6000 * 1.07 ** (days / 365.25), 1.2)  # noqa: E731
    start, day = np.datetime64("2014-01-01"), np.timedelta64(1, "D")
    model = fit({"date": start + days * day, "area": area}, law(days).rvs(random_state=rng))
    d = at(model, date=[start + 4200 * day], area="a")
    return priced(d, 200_000, 100_000, [law(4200).sf])


@scenario(1.25, 5)
def claims_listed_until_they_close(rng, n=1000):
    """Each is listed one to six times under its number, and its amount develops a little."""
    x, claim = rng.random(n), np.repeat(np.arange(n), rng.integers(1, 7, n))
    y = lognormal(1e4 * np.exp(x)).rvs(random_state=rng)[claim] * rng.lognormal(0, 0.05, len(claim))
    model = fit({"x": x[claim]}, y, groups=claim)
    return priced(at(model, x=[0.5]), 150_000, 50_000, [lognormal(1e4 * np.exp(0.5)).sf])


@scenario(1.35, 20)
def two_hundred_claims_and_five_features(rng, n=200):
    X = {name: rng.random(n) for name in "abcde"}
    model = fit(X, lognormal(1e4 * np.exp(X["a"]), 1.2).rvs(random_state=rng))
    d = at(model, a=[0.3, 0.7], b=0.3, c=0.5, d=0.6, e=0.8)
    return priced(d, 200_000, 60_000, [lognormal(1e4 * np.exp(a), 1.2).sf for a in (0.3, 0.7)])


@scenario(1.2, 4)
def the_mean_of_a_wide_lognormal(rng, n=1500):
    law = lognormal(300, 2.0)
    d = fit(None, law.rvs(n, random_state=rng)).predict_distribution()
    return d.mean(), *d.mean_interval(0.9), [law.mean()]


@scenario(1.15, 2.5)
def gamma_claims_with_rating_factors(rng, n=4000):
    area, age = rng.integers(6, size=n), rng.integers(18, 80, n)
    law = lambda area, age: stats.gamma(1.3, scale=1500 * 1.1**area * (1 + 10 / age))  # noqa: E731
    model = fit({"area": area.astype(str), "age": age}, law(area, age).rvs(random_state=rng))
    d = at(model, area=["1", "4"], age=[50, 30])
    return priced(d, 20_000, 7000, [law(1, 50).sf, law(4, 30).sf])


@scenario(1.2, 3)
def windscreens_beside_collisions(rng, n=5000):
    """Glass costs about 400 for any car, and is most of the claims of older drivers."""
    age, value = rng.uniform(20, 70, n), rng.lognormal(9.8, 0.5, n)
    glass, crash = lognormal(400, 0.25), lambda value: lognormal(value / 6, 0.9)
    is_glass = rng.random(n) < age / 100
    y = np.where(is_glass, glass.rvs(n, random_state=rng), crash(value).rvs(random_state=rng))
    d = at(fit({"age": age, "value": value}, y), age=[25, 65], value=[12_000, 30_000])
    laws = [either(0.25, glass, crash(12_000)), either(0.65, glass, crash(30_000))]
    return priced(d, 40_000, 10_000, laws)


@scenario(1.2, 3)
def recoveries_among_the_claims(rng, n=4000):
    """One row in 25 is a net recovery, and so negative."""
    x = rng.random(n)
    y = lognormal(3000 * np.exp(1.5 * x), 1.2).rvs(random_state=rng)
    y = np.where(rng.random(n) < 0.04, -rng.exponential(800, n), y)
    laws = [lambda v, x=x: 0.96 * lognormal(3000 * np.exp(1.5 * x), 1.2).sf(v) for x in (0.2, 0.8)]
    return priced(at(fit({"x": x}, y), x=[0.2, 0.8]), 150_000, 50_000, laws)


@scenario(1.2, 3)
def a_standard_reserve_that_rises(rng, n=5000):
    """A quarter of the claims are open, at the standard reserve of their year."""
    year = rng.integers(2018, 2025, n)
    law = lambda year: stats.lomax(2.2, scale=8000 * 1.05 ** (year - 2018))  # noqa: E731
    y = np.where(rng.random(n) < 0.25, 2000 + 250 * (year - 2018), law(year).rvs(random_state=rng))
    laws = [lambda v: 0.75 * law(2024).sf(v)]
    return priced(at(fit({"year": year}, y), year=[2024]), 150_000, 50_000, laws)


@scenario(1.25, 5)
def sixty_trades_and_their_turnover(rng, n=3000):
    trade, turnover = rng.integers(60, size=n), rng.lognormal(14, 1.2, n)
    X, scales = {"trade": trade.astype(str), "turnover": turnover}, rng.lognormal(0, 0.3, 60)
    law = stats.burr12(1.5, 1.2, scale=10 * scales[trade] * turnover**0.5)
    d = fit(X, law.rvs(random_state=rng)).predict_distribution(pd.DataFrame(X)).pooled()
    return priced(d, 750_000, 250_000, [lambda v: law.sf(v[10::20, None]).mean(axis=1)])


@scenario(1.2, 3)
def large_claims_beyond_a_kink(rng, n=5000):
    """Without features: 3% of the claims are injuries, far above the rest."""
    small, large = stats.gamma(2, scale=1000), stats.pareto(1.8, scale=30_000)
    y = np.where(rng.random(n) < 0.03, *(law.rvs(n, random_state=rng) for law in (large, small)))
    d = fit(None, y).predict_distribution()
    return priced(d, 200_000, 100_000, [either(0.03, large, small)])


@scenario(1.25, 4)
def the_cover_decides_the_tail(rng, n=6000):
    """Damage is light-tailed, and liability is small as a rule but heavy-tailed."""
    cover = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    laws = [stats.gamma(2, scale=6000), stats.lomax(1.5, scale=5000), lognormal(4000, 1.2)]
    y = np.choose(cover, [law.rvs(n, random_state=rng) for law in laws])
    d = at(fit({"cover": cover.astype(str), "age": rng.random(n)}, y), cover=[*"012"], age=0.5)
    return priced(d, 200_000, 35_000, [law.sf for law in laws])
