"""What a factor model predicts beside the mean: raw scores, draws, quantiles, and the probability of each level."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from recsys.data.scale import Scale
from recsys.encoding.rows import Rows
from recsys.errors import InputError
from recsys.solvers.state.link import Link
from recsys.solvers.state.predictive import Predictive, summarise


def _levels(link: Link, scale: Scale) -> np.ndarray:
    if scale.levels is None:
        raise InputError("the target is continuous, so it has no levels to give probabilities to; use interval")
    return link.levels if link.kind == "ordinal" else scale.levels


def raw_scores(model: Predictive, rows: Rows, threads: int) -> np.ndarray:
    """Return the mean over draws of each row's score, in the target's units."""
    return summarise(model, rows, lambda link, scores, _: link.raw(scores.mean(0, dtype=np.float64)), threads, raw=True)


def _by_chain(values: np.ndarray, chains: int) -> np.ndarray:
    draws, rows = values.shape
    return values.reshape(chains, draws // chains, rows)


def raw_scores_by_draw(model: Predictive, rows: Rows, chains: int, threads: int) -> np.ndarray:
    """Return the (chains, draws, rows) scores, in the target's units."""
    return _by_chain(summarise(model, rows, lambda link, scores, _: link.raw(scores), threads, raw=True), chains)


def means_by_draw(model: Predictive, rows: Rows, chains: int, threads: int) -> np.ndarray:
    """Return the (chains, draws, rows) expected targets, before any clipping."""

    def summary(link: Link, scores: np.ndarray, variance: np.ndarray) -> np.ndarray:
        means = np.empty(scores.shape)
        for draw in range(len(scores)):
            own_link = replace(link, noise=link.noise[[draw]], cuts=link.cuts[[draw]])
            means[draw] = own_link.mean(scores[[draw]], variance)
        return means

    return _by_chain(summarise(model, rows, summary, threads), chains)


def quantiles(model: Predictive, rows: Rows, scale: Scale, shares: list[float], threads: int) -> np.ndarray:
    """Return the (rows, shares) quantiles of the predictive distribution, as values that a target can take."""

    def summary(link: Link, scores: np.ndarray, variance: np.ndarray) -> np.ndarray:
        if link.kind == "gaussian":
            return scale.nearest(np.array([link.quantile(scores, variance, share) for share in shares]))
        levels = _levels(link, scale)
        cumulative = link.cumulative(scores, variance, levels)
        return levels[np.array([(cumulative < share).sum(0) for share in shares])]

    return summarise(model, rows, summary, threads).T


def probabilities(model: Predictive, rows: Rows, scale: Scale, threads: int) -> np.ndarray:
    """Return the (rows, levels) probabilities of the scale's levels."""
    levels = _levels(model.members[""].link, scale)
    assert scale.levels is not None
    cumulative = summarise(model, rows, lambda link, scores, extra: link.cumulative(scores, extra, levels), threads)
    found = np.zeros((len(rows), len(scale.levels)))
    found[:, np.searchsorted(scale.levels, levels)] = np.diff(cumulative, axis=0, prepend=0, append=1).T
    return found
