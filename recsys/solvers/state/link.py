"""From raw scores, one for each draw, to what is predicted: a mean, probabilities or quantiles."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from statistics import NormalDist

import numpy as np

from recsys.kernels.latent import mixture_below
from recsys.parallel import spans
from recsys.solvers.state.tails import Caps
from recsys.storage.record import Contents, Record, within

_ROW_MULTIPLE = 128  # rows are padded to whole SIMD loops, so that a row's rounding does not depend on its place
_MOST_LOG_ODDS = 30
_LEAST_PROBABILITY = 1e-9
_BISECTIONS = 16
_ROWS_PER_SUM = 1 << 16  # summing in pieces spares a temporary array as long as the targets
_LEAST_RELATIVE_SPREAD = 1e-12  # targets that vary less than this are constant, but for rounding
_LATENT_SPREAD = 1.3  # the latent value's standard deviation, once the scores explain two fifths of its variance
_LEAST_CUT_GAP = 1e-3


def _padded_rows(array: np.ndarray) -> np.ndarray:
    """Return the array with zeros added along its last axis, up to a multiple of `_ROW_MULTIPLE`."""
    *leading, rows = array.shape
    return np.concatenate([array, np.zeros((*leading, -rows % _ROW_MULTIPLE), np.float32)], axis=-1)


@dataclass(frozen=True, eq=False)
class Link:
    """How a score becomes a target. There are three kinds:

        gaussian   the target is `centre` + `spread` × (score + noise)
        ordinal    the target is the level between whose `cuts` score + noise falls
        binary     the target is 1 with probability sigmoid(score)

    The methods take `scores` as (draws, rows). `extra` is (rows,): the variance that each row's score has
    because something about it is unknown, such as a new user's vector.
    """

    kind: str
    centre: float = 0.0
    spread: float = 1.0
    levels: np.ndarray = field(default_factory=lambda: np.zeros(0))
    noise: np.ndarray = field(default_factory=lambda: np.ones(1, np.float32))  # (draws,) variances
    cuts: np.ndarray = field(default_factory=lambda: np.zeros((1, 0), np.float32))  # (draws, levels - 1)
    caps: Caps | None = None  # on the targets that are learned from; `centre` adds back what they take off the mean
    click_rate: float = 0.5  # of the training rows; only training needs it, so it is not saved

    def internal(self, y: np.ndarray) -> np.ndarray:
        """Return targets in the units of scores, as float32."""
        if self.caps is None:
            centred = np.subtract(y, self.centre, dtype=np.float64)
        else:
            centred = np.clip(y, self.caps.low, self.caps.high) - self.caps.mean
        return np.divide(centred, self.spread, out=np.empty(y.shape, np.float32))

    def capped(self, caps: Caps) -> Link:
        """Return the Gaussian link that learns from targets within these caps."""
        return replace(self, spread=caps.spread, caps=caps)

    def nearest_level(self, y: np.ndarray) -> np.ndarray:
        """Return the number of the level that is nearest to each target."""
        return np.searchsorted((self.levels[1:] + self.levels[:-1]) / 2, y).astype(np.uint16)

    def raw(self, scores: np.ndarray) -> np.ndarray:
        """Return scores in the units of targets, as float64."""
        return self.centre + self.spread * scores.astype(np.float64)

    def _below(
        self, scores: np.ndarray, extra: np.ndarray, cuts: np.ndarray, shift: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the (cuts, rows) probabilities that score + noise is below each cut plus the row's `shift`."""
        rows = len(extra)
        if shift is None:
            shift = np.zeros_like(extra)
        variance = _padded_rows(extra)
        below = np.zeros((cuts.shape[1], len(variance)), np.float32)
        mixture_below(_padded_rows(scores), self.noise, variance, cuts, _padded_rows(shift), below)
        return np.minimum(below[:, :rows], 1).astype(np.float64)

    def mean(self, scores: np.ndarray, extra: np.ndarray) -> np.ndarray:
        """Return each row's expected target, averaged over the draws."""
        if self.kind == "gaussian":
            return self.raw(scores.mean(axis=0, dtype=np.float64))
        if self.kind == "ordinal":
            # From the top level, each gap is lost with the probability of falling below its cut.
            gaps = np.diff(self.levels)[:, None]
            return self.levels[-1] - (gaps * self._below(scores, extra, self.cuts)).sum(axis=0)
        # MacKay's (1992) approximation to the mean of the sigmoid of a Gaussian.
        log_odds = np.clip(scores / np.sqrt(1 + np.float32(np.pi / 8) * extra), -_MOST_LOG_ODDS, _MOST_LOG_ODDS)
        probability = 1 / (1 + np.exp(-log_odds))
        return np.minimum(probability.mean(axis=0, dtype=np.float64), 1 - _LEAST_PROBABILITY)

    def cumulative(self, scores: np.ndarray, extra: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Return the (levels - 1, rows) probabilities that the target is at most each level but the highest."""
        if self.kind == "binary":
            return 1 - self.mean(scores, extra)[None]
        if self.kind == "ordinal":
            cuts = self.cuts
        else:
            halfway = self.internal((levels[1:] + levels[:-1]) / 2)
            cuts = np.tile(halfway, (len(scores), 1))
        return np.maximum.accumulate(self._below(scores, extra, cuts))  # rounding must not make them fall

    def quantile(self, scores: np.ndarray, extra: np.ndarray, share: float) -> np.ndarray:
        """Return a quantile of each row's Gaussian target, by bisection between those of the separate draws."""
        deviation = np.sqrt(self.noise[:, None] + extra)
        by_draw = scores + np.float32(NormalDist().inv_cdf(share)) * deviation
        low, high = by_draw.min(axis=0), by_draw.max(axis=0)
        cut_at_zero = np.zeros((len(scores), 1), np.float32)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            is_too_low = self._below(scores, extra, cut_at_zero, shift=middle)[0] < share
            low = np.where(is_too_low, middle, low)
            high = np.where(is_too_low, high, middle)
        return self.raw((low + high) / 2)

    def contents(self) -> Contents:
        names = ("kind", "centre", "spread", "levels", "noise", "cuts")
        contents = {name: getattr(self, name) for name in names}
        return contents if self.caps is None else contents | within("caps", self.caps.contents())

    @classmethod
    def read(cls, record: Record, draws: int) -> Link:
        kind = record.choice("kind", ("gaussian", "ordinal", "binary"))
        levels = record.array("levels", np.float64, (None,))
        record.require(kind != "ordinal" or len(levels) > 1, "levels")
        record.require(draws * (len(levels) + 1) < 2**16, "levels")  # the kernels number cut points in 16 bits
        noise = record.array("noise", np.float32, (draws,))
        record.require((noise > 0).all(), "noise")
        return cls(
            kind=kind,
            centre=record.number("centre"),
            spread=record.number("spread", low=np.finfo(float).tiny),
            levels=levels,
            noise=noise,
            cuts=record.array("cuts", np.float32, (draws, max(len(levels) - 1, 0))),
            caps=Caps.read(record.part("caps")) if "caps" in record else None,
        )


def _gaussian_link(y: np.ndarray, weight: np.ndarray | None) -> Link:
    """Standardise the targets, so that the same penalties and priors suit every rating scale."""
    centre = float(np.average(y, weights=weight))
    sum_of_squares = 0.0
    for span in spans(len(y), _ROWS_PER_SUM):
        squares = (y[span] - centre) ** 2
        sum_of_squares += float(np.sum(squares if weight is None else squares * weight[span]))
    total_weight = len(y) if weight is None else float(weight.sum())
    spread = (sum_of_squares / total_weight) ** 0.5
    varies = spread > _LEAST_RELATIVE_SPREAD * abs(centre)
    return Link("gaussian", centre=centre, spread=spread if varies else 1.0)


def _ordinal_link(levels: np.ndarray, y: np.ndarray, weight: np.ndarray | None) -> Link:
    """Place the cut points so that each level gets its share of the targets."""
    at_most = [np.average(y <= level, weights=weight) for level in levels[:-1]]
    shares = np.clip(at_most, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    cuts = [_LATENT_SPREAD * NormalDist().inv_cdf(share) + _LEAST_CUT_GAP * k for k, share in enumerate(shares)]
    return Link("ordinal", levels=levels, cuts=np.array([cuts], np.float32))


def link_for(kind: str, levels: np.ndarray | None, y: np.ndarray, weight: np.ndarray | None) -> Link:
    """Return the link that training on these targets starts from."""
    if kind == "gaussian":
        return _gaussian_link(y, weight)
    if kind == "ordinal":
        assert levels is not None
        return _ordinal_link(levels, y, weight)
    return Link(kind, click_rate=float(np.average(y, weights=weight)))
