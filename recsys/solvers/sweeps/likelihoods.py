"""Likelihoods for the sweeps: each turns some rows into Gaussian targets with precisions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recsys.kernels.jit import Array
from recsys.kernels.latent import cut_slopes, logistic_latent, ordinal_latent
from recsys.solvers.state.link import Link
from recsys.solvers.sweeps.cuts import next_cuts

_UNIT_WEIGHT = np.ones(1, np.float32)

# The noise variance has an inverse-gamma prior, which is worth some rows with this squared error.
_PRIOR_ROWS = 1
_PRIOR_SQUARED_ERROR = 0.1
# It also adds a little to the squared error of every row. Factors that outnumber the rows could otherwise pass through
# all of them, and on targets that are often equal they would. The most is added from this many factors for each row.
_LEAST_ADDED_ERROR = 1e-5
_MOST_ADDED_ERROR = 0.04
_CROWDED_FACTORS = 2

_OUTERMOST_CUT = 1e4

_LARGEST_LOGIT = 30
_DAMPING = 1e-4  # keeps an information matrix positive definite despite rounding


class Observation(NamedTuple):
    """Each row as a normal observation of its score."""

    latent: Array
    precision: Array  # of each row, or a single one for all
    log_loss: float  # summed
    square: Array | None = None  # of an ordinal row's latent value

    def sums(self, residual: Array) -> tuple[float, float]:
        """Return the sums of the precisions and of the precision-weighted residuals."""
        if len(self.precision) == 1:
            return self.precision[0] * len(residual), self.precision[0] * residual.sum()
        return self.precision.sum(), self.precision @ residual


class LinkStep(NamedTuple):
    """What a likelihood needs to update its link."""

    evidence: Callable[[Link], Array]  # the sum of `Likelihood.evidence` over all the rows, under any link
    weight: float  # of all the rows
    factors: int  # of all the features
    rng: np.random.Generator | None  # None for ALS
    burning_in: bool


class Likelihood:
    """The targets of some rows. Nothing here changes, so any number of chains can share them.

    The link is learned in two steps, so that partitions of the rows can add up their `evidence`.
    """

    link_interval = 1  # sweeps from one update of the link to the next

    def __init__(self, link: Link, y: Array, weight: Array | None) -> None:
        self.y = self._encode(link, y)
        self.weight = _UNIT_WEIGHT if weight is None else weight.astype(np.float32)

    @staticmethod
    def _encode(link: Link, y: Array) -> Array:
        return link.internal(y)

    @property
    def row_weights(self) -> Array:
        """A weight for each row, even if one serves them all."""
        return self.weight if len(self.weight) > 1 else np.full(len(self.y), self.weight[0])

    def evidence(self, link: Link, score: Array, cut_scale: Array | None) -> Array:
        """Return the sums over these rows that `next_link` needs."""
        raise NotImplementedError

    @staticmethod
    def next_link(link: Link, step: LinkStep) -> Link:
        """Draw the link's parameters or, for ALS, estimate them."""
        return link

    def observe(self, link: Link, score: Array, stream: int | None, cut_scale: Array | None) -> Observation:
        """Draw what is latent or, with no random `stream`, take its mean."""
        raise NotImplementedError

    def summed_loss(self, observation: Observation, score: Array) -> float:
        """Return these rows' log loss or squared error."""
        return observation.log_loss

    @staticmethod
    def loss(link: Link, mean_loss: float) -> float:
        """Return the loss that a trace shows: the log loss, or the RMSE."""
        return mean_loss


class Gaussian(Likelihood):
    """Normal noise, whose variance is learned."""

    def _squared_error(self, score: Array) -> float:
        error = self.y - score
        return float((error * self.weight) @ error)

    def evidence(self, link: Link, score: Array, cut_scale: Array | None) -> Array:
        return np.array([self._squared_error(score)])

    @staticmethod
    def next_link(link: Link, step: LinkStep) -> Link:
        divisor = 2 * step.rng.gamma((_PRIOR_ROWS + step.weight) / 2) if step.rng else step.weight
        crowding = min(step.factors / step.weight / _CROWDED_FACTORS, 1) if step.rng else 0
        added_error = _LEAST_ADDED_ERROR + _MOST_ADDED_ERROR * crowding**2
        squared_error = step.evidence(link) + _PRIOR_SQUARED_ERROR + added_error * step.weight
        return replace(link, noise=(squared_error / divisor).astype(np.float32))

    def observe(self, link: Link, score: Array, stream: int | None, cut_scale: Array | None) -> Observation:
        # The penalties of ALS stand against the plain squared error, whatever the noise.
        precision = self.weight if stream is None else self.weight / link.noise
        return Observation(self.y, precision, log_loss=0.0)

    def summed_loss(self, observation: Observation, score: Array) -> float:
        return self._squared_error(score)

    @staticmethod
    def loss(link: Link, mean_loss: float) -> float:
        return link.spread * mean_loss**0.5


def outer_cuts(link: Link) -> Array:
    """Return each draw's cut points in turn, between two that no latent value passes."""
    draws, inner = link.cuts.shape
    cuts = np.empty((draws, inner + 2), np.float32)
    cuts[:, 0] = -_OUTERMOST_CUT
    cuts[:, 1:-1] = link.cuts
    cuts[:, -1] = _OUTERMOST_CUT
    return cuts.ravel()


class Ordinal(Likelihood):
    """The ordered probit (Albert and Chib 1993)."""

    link_interval = 4  # a step for the cuts takes two passes over the rows

    @staticmethod
    def _encode(link: Link, y: Array) -> Array:
        """Return the number of each row's level."""
        number = np.zeros(len(y), np.uint16)  # as in folding in, so that one compiled kernel serves both
        for level in link.levels[:-1]:
            number += y > level
        return number

    def _scales(self, cut_scale: Array | None) -> Array:
        return np.ones(len(self.y), np.float32) if cut_scale is None else cut_scale

    def evidence(self, link: Link, score: Array, cut_scale: Array | None) -> Array:
        """Return, for each level, the sums of `cut_slopes`."""
        sums = np.zeros((len(link.levels), 6))
        low, high, log_chance = np.empty((3, len(score)), np.float32)
        scale = self._scales(cut_scale)
        cut_slopes(self.y, outer_cuts(link), scale, score, self.row_weights, low, high, log_chance, sums)
        return sums

    @staticmethod
    def next_link(link: Link, step: LinkStep) -> Link:
        assert step.rng is not None

        def evidence(cuts: Array) -> Array:
            return step.evidence(replace(link, cuts=cuts[None]))

        return replace(link, cuts=next_cuts(link.cuts[0], evidence, step.rng, climbs=step.burning_in)[None])

    def observe(self, link: Link, score: Array, stream: int | None, cut_scale: Array | None) -> Observation:
        assert stream is not None
        latent = np.empty(len(score), np.float32)
        scratch = np.empty((3, len(score)), np.float32)
        scale = self._scales(cut_scale)
        log_loss = ordinal_latent(stream, self.y, outer_cuts(link), scale, score, self.row_weights, scratch, latent)
        return Observation(latent, self.weight, log_loss, square=scratch[0])


class Logistic(Likelihood):
    """Clicks, made Gaussian by Pólya-Gamma variables (Polson, Scott and Windle 2013)."""

    def observe(self, link: Link, score: Array, stream: int | None, cut_scale: Array | None) -> Observation:
        latent, precision = np.empty((2, len(score)), np.float32)
        noise = 0.0 if stream is None else 1.0
        log_loss = logistic_latent(stream or 0, noise, self.y, score, self.row_weights, latent, precision)
        return Observation(latent, precision, log_loss)

    def scale_evidence(self, *, linear: Array, pairs: Array, score: Array) -> Array:
        """Return 13 numbers: the log likelihood, then its slope and its information matrix in three directions.

        They are a shift of the scores, and the logarithms of factors on their linear part and on their pair part.
        """
        directions = np.stack([np.ones_like(linear), linear, pairs])
        odds = np.exp(-np.minimum(np.abs(score), _LARGEST_LOGIT))  # of the less likely outcome
        log_likelihood = self.weight * (self.y * score - np.maximum(score, 0) - np.log1p(odds))
        likelier = 1 / (1 + odds)
        probability = 0.5 + np.copysign(likelier - 0.5, score)
        slope = directions @ (self.weight * (self.y - probability))
        information = (directions * (self.weight * odds * likelier**2)) @ directions.T
        information += _DAMPING * np.diag(information.diagonal())
        return np.array([log_likelihood.sum(dtype=np.float64), *slope, *information.flat])


LIKELIHOODS: dict[str, type[Likelihood]] = {"gaussian": Gaussian, "ordinal": Ordinal, "binary": Logistic}
