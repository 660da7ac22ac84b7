"""Geweke's (2004) test that every move of the Gibbs sweep leaves the posterior invariant.

A chain alternates between a sweep and drawing new targets from the likelihood. If every move is exact, the parameters
then follow their prior. Each is turned into its prior quantile, which must be uniform.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from recsys import FFM, FM, Dataset
from recsys.solvers.priors import regression, variances
from recsys.solvers.priors.precision import pack
from recsys.solvers.sweeps import biases, cuts, likelihoods, user_scales
from recsys.solvers.sweeps import chain as sweeps

SWEEPS = 6000
BATCHES = 30
LARGEST_Z = 4.0

# Vague priors would take the chain too long to cross.
FIRMER = [
    (sweeps, "_INTERCEPT_PRECISION", 2.0),
    (cuts, "_PRIOR_DEVIATION", 1.0),
    (likelihoods, "_PRIOR_ROWS", 8),
    (likelihoods, "_PRIOR_SQUARED_ERROR", 8.0),
    (likelihoods, "_MOST_ADDED_ERROR", 0.0),
    (regression, "_PENALTY_SHAPE", 2.0),
    (regression, "_PENALTY_RATE", 1.0),
    (variances, "_MOST_GROWTH", 2.0),
    (variances, "_MOST_SHRINKAGE", 2.0),
    (biases, "_PENALTY_RATE", 0.1),
    (user_scales, "_USUAL_SHAPE", 2.0),
]
TARGETS = {"gaussian": np.linspace(0, 1, 12), "ordinal": [1, 2, 3] * 4, "binary": [0, 1] * 6}


def start_chain(likelihood):
    """Return a chain on 12 rows, with side features, history, context, sessions and repeated pairs."""
    user, item = np.divmod(np.arange(12), 4)
    rows = pd.DataFrame({"user": user, "item": item, "rating": TARGETS[likelihood]})
    rows["timestamp"] = 1_600_000_000 + 10**6 * (item // 2)
    rows.loc[[1, 6], "item"] = 0, 3
    rows["place"] = list("abcabbcacbca")
    items = pd.DataFrame({"item": range(4), "genre": list("xxyy")})
    data = Dataset(rows, items=items, context=["place"])
    model = FM(rank=2, likelihood=likelihood, time_effects=True, min_count=1, threads=1)
    problem = model._problem_in_memory(data)
    plan = model._plan(problem)
    chain = problem.source().arranged(plan).chain(plan, None, sessions=True)
    assert chain.effects.sessions
    assert chain.effects.pairs or likelihood == "binary"
    return chain


def draw_targets(chain, rng):
    (rows,) = chain.partitions
    slots = np.column_stack([rows.slots, rows.entries.column.reshape(len(rows.slots), -1)])
    V = chain.V[slots]
    pairs = (V.sum(axis=1) ** 2 - (V**2).sum(axis=1)).sum(axis=1) / 2
    score = chain.w0 + chain.w[slots].sum(axis=1) + pairs + rows._session_offset
    if chain.effects.pairs:
        score += chain.effects.pairs.bias[rows.pair]
    link = chain.link
    if link.kind == "binary":
        y = score + rng.logistic(size=len(score)) > 0
    else:
        y = score + rng.normal(0, link.noise[0] ** 0.5, len(score))
    if link.kind == "ordinal":
        y = np.searchsorted(link.cuts[0], y / chain.effects.user_scales.values[rows.slots[:, 0]])
    rows.likelihood.y[:] = y


def squared_length(packed, precision):
    values = packed[:, precision.columns]
    return ((values @ precision.matrix) * values).sum()


class BetweenWalls:
    """The prior of a learned variance."""

    @staticmethod
    def cdf(values, low, high):
        grid = np.geomspace(low[0] / 100, high[0] * 100, 5000)
        below = np.cumsum(np.exp(-grid / high[0] - low[0] / grid))
        return np.interp(values, grid, below / below[-1])


def of_precision(name, precision):
    trace = precision.scale @ precision.matrix.diagonal()
    yield f"{name}: precision", trace, stats.chi2, (precision.degrees_of_freedom * len(precision.matrix),)
    for part, variance in (("factors", precision.factor_variance), ("bias", precision.bias_variance)):
        yield f"{name}: variance of {part}", variance.values[-1], BetweenWalls, (variance.low, variance.high)


def statistics(chain):
    """Yield each statistic's name, its value, and its distribution under the prior with that one's arguments."""
    yield "intercept", chain.w0, stats.norm, (0, sweeps._INTERCEPT_PRECISION**-0.5)
    packed = pack(chain.w, chain.V)
    size = chain.terms.rank + 1

    for name, prior in zip(("user", "item"), chain.block_priors, strict=True):
        warm = prior.warm
        departures = packed[prior.slots] - warm.mean
        yield f"{name}: entities", squared_length(departures, warm.precision), stats.chi2, (len(departures) * size,)
        yield from of_precision(name, warm.precision)
        effects = np.split(warm.effect, np.cumsum(list(warm.groups.values()))[:-1])
        gamma = regression._PENALTY_SHAPE, 0, 1 / regression._PENALTY_RATE
        for group, effect, penalty in zip(warm.groups, effects, warm.penalty, strict=True):
            length = penalty * squared_length(effect, warm.precision)
            yield f"{name}: effects of {group}", length, stats.chi2, (len(effect) * size,)
            yield f"{name}: penalty of {group}", penalty, stats.gamma, gamma

    (precision,) = chain.field_prior.precisions
    departures = packed[chain.block_priors[-1].slots.stop :] - chain.field_prior.mean
    yield "context: values", squared_length(departures, precision), stats.chi2, (len(departures) * size,)
    yield from of_precision("context", precision)

    for scale in chain.effects.biases:
        name = type(scale).__name__
        yield f"{name}: penalty", scale.penalty, stats.expon, (0, 1 / biases._PENALTY_RATE)
        yield name, scale.penalty * (scale.bias @ scale.bias), stats.chi2, (scale._degrees_of_freedom,)

    if chain.link.kind == "gaussian":
        prior = likelihoods._PRIOR_ROWS / 2, 0, likelihoods._PRIOR_SQUARED_ERROR / 2
        yield "noise", chain.link.noise[0], stats.invgamma, prior
    if chain.link.kind == "ordinal":
        low, high = chain.link.cuts[0] / cuts._PRIOR_DEVIATION
        yield "cuts: middle", (low + high) / 2**0.5, stats.norm, ()
        yield "cuts: gap", (high - low) / 2**0.5, stats.halfnorm, ()
        scales = chain.effects.user_scales
        yield "scales: shape", scales.shape - 1, stats.lognorm, (1, 0, user_scales._USUAL_SHAPE)
        yield (
            "scales",
            scales.shape * (scales.values @ scales.values),
            stats.gamma,
            (scales.shape * len(scales.values),),
        )


def departures_from_the_prior(chain, draw_targets=draw_targets, statistics=statistics):
    """Return the z-scores of the mean and of the variance of each statistic's quantiles."""
    rng = np.random.default_rng(0)
    chain.burning_in = False
    seen = []
    for _ in range(SWEEPS + 200):
        chain.epoch()
        draw_targets(chain, rng)
        seen.append(list(statistics(chain)))
    z = {}
    for series in zip(*seen[-SWEEPS:], strict=True):
        names, values, distributions, arguments = zip(*series, strict=True)
        centred = distributions[0].cdf(values, *np.transpose(arguments)) - 1 / 2
        for moment, error in (("mean", centred), ("variance", centred**2 - 1 / 12)):
            batches = error.reshape(BATCHES, -1).mean(axis=1)
            z[f"{names[0]}, {moment}"] = batches.mean() / stats.sem(batches)
    return pd.Series(z)


@pytest.fixture(autouse=True)
def firmer_priors(monkeypatch):
    for module, name, value in FIRMER:
        monkeypatch.setattr(module, name, value)


@pytest.mark.slow
@pytest.mark.parametrize("likelihood", TARGETS)
def test_the_sweep_keeps_the_joint_distribution(likelihood):
    z = departures_from_the_prior(start_chain(likelihood))
    assert z[~(z.abs() < LARGEST_Z)].to_dict() == {}


@pytest.mark.slow
def test_a_move_with_a_wrong_jacobian_is_found_out(monkeypatch):
    exact = cuts._expansion

    def with_jacobian_twice(point, sums):
        expansion = exact(point, sums)
        return expansion._replace(value=expansion.value + point[1:].sum())

    monkeypatch.setattr(cuts, "_expansion", with_jacobian_twice)
    assert abs(departures_from_the_prior(start_chain("ordinal"))["cuts: gap, mean"]) > LARGEST_Z


@pytest.mark.slow
def test_the_field_aware_sweep_keeps_the_joint_distribution():
    rows = pd.DataFrame({"a": list("xyz") * 4, "b": list("uuvv") * 3, "c": list("pq") * 6, "click": [0, 1, 1, 0] * 3})
    model = FFM(solver="mcmc", rank=1, min_count=1, fields={"ab": ["a", "b"]}, threads=1)
    problem = model._problem(Dataset(rows, target="click"), None, None, None)
    plan = model._plan(problem)
    chain = problem.source().arranged(plan).chain(plan, None, sessions=False)

    def draw_clicks(chain, rng):
        (partition,) = chain.partitions
        score = chain.w0 + partition._terms(chain.w, chain.V)
        partition.likelihood.y[:] = score + rng.logistic(size=len(score)) > 0

    def field_statistics(chain):
        yield "intercept", chain.w0, stats.norm, (0, sweeps._INTERCEPT_PRECISION**-0.5)
        prior = chain.field_prior
        by_column = np.split(pack(chain.w, chain.V), prior.starts[1:-1])
        for name, precision, packed in zip("abc", prior.precisions, by_column, strict=True):
            size = len(packed) * len(precision.matrix)
            yield f"{name}: values", squared_length(packed, precision), stats.chi2, (size,)
            yield from of_precision(name, precision)

    z = departures_from_the_prior(chain, draw_clicks, field_statistics)
    assert z[~(z.abs() < LARGEST_Z)].to_dict() == {}
