"""Likelihoods for the sweeps: each turns the rows into Gaussian targets with precisions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from recsys.kernels.latent import cut_slopes, logistic_latent, ordinal_latent
from recsys.parallel import run, spans
from recsys.solvers.chance import key
from recsys.solvers.link import Link

_ROWS_PER_TASK = 1 << 15
_FAR = 1e4


class Likelihood:
    """After `observe`, each row is a normal observation `latent` of its score, with `precision`.

    The link is learned in two steps, so that rows on several machines can add up their `evidence`.
    """

    def __init__(self, link: Link, y: np.ndarray, weight: np.ndarray, threads: int) -> None:
        self.weight, self.threads = weight, threads
        self.precision = weight
        self.spans = spans(len(y), _ROWS_PER_TASK)
        self.latent = link.internal(y)

    def evidence(self, link: Link, score: np.ndarray) -> np.ndarray:
        """Sums over the rows, for `next_link`."""
        return np.zeros(0)

    @staticmethod
    def next_link(link: Link, evidence: np.ndarray, weight: float, rng: np.random.Generator | None) -> Link:
        return link

    def observe(self, link: Link, score: np.ndarray, rng: np.random.Generator | None) -> float:
        """Draw what is latent or, with no `rng`, take its mean. Returns the rows' summed log loss."""
        raise NotImplementedError

    @staticmethod
    def loss(link: Link, evidence: np.ndarray, log_loss: float, weight: float) -> float:
        """The mean log loss or the RMSE."""
        return log_loss / weight


class Gaussian(Likelihood):
    def evidence(self, link: Link, score: np.ndarray) -> np.ndarray:
        def work(span: slice) -> float:
            error = self.latent[span] - score[span]
            return float((error * self.weight[span]) @ error)

        return np.array([sum(map(work, self.spans))])

    @staticmethod
    def next_link(link: Link, evidence: np.ndarray, weight: float, rng: np.random.Generator | None) -> Link:
        variance = (evidence + 0.1) / (2 * rng.gamma(0.5 + weight / 2) if rng else weight)
        return replace(link, noise=np.maximum(variance, 1e-5).astype(np.float32))

    def observe(self, link: Link, score: np.ndarray, rng: np.random.Generator | None) -> float:
        if rng:
            self.precision = self.weight / link.noise
        return 0.0

    @staticmethod
    def loss(link: Link, evidence: np.ndarray, log_loss: float, weight: float) -> float:
        return link.spread * float(np.sqrt(evidence[0] / weight))


def outer_cuts(link: Link) -> np.ndarray:
    """Each draw's cut points, between two that nothing passes."""
    return np.pad(link.cuts, [(0, 0), (1, 1)], constant_values=[(0, 0), (-_FAR, _FAR)]).ravel()


class Ordinal(Likelihood):
    """The ordered probit (Albert and Chib 1993)."""

    def __init__(self, link: Link, y: np.ndarray, weight: np.ndarray, threads: int) -> None:
        super().__init__(link, y, weight, threads)
        self.level = np.concatenate([np.searchsorted(link.levels, y[span]).astype(np.uint16) for span in self.spans])

    def evidence(self, link: Link, score: np.ndarray) -> np.ndarray:
        cuts = outer_cuts(link)

        def work(span: slice) -> np.ndarray:
            sums, scratch = np.zeros((len(cuts) - 1, 5)), np.empty((2, span.stop - span.start), np.float32)
            cut_slopes(self.level[span], cuts, score[span], self.weight[span], scratch[0], scratch[1], sums)
            return sums

        return np.sum(run(work, self.spans, self.threads), axis=0)

    @staticmethod
    def next_link(link: Link, evidence: np.ndarray, weight: float, rng: np.random.Generator | None) -> Link:
        """Draw the cuts from the Laplace approximation to their conditional, with the latent values
        integrated out: given those, a cut could move only as far as the gap between two rows."""
        assert rng is not None
        (low, high, low2, high2, both), cuts = evidence.T, link.cuts[0]
        information = np.diag(1.001 * (low2[1:] + high2[:-1]) + 1) + np.diag(both[1:-1], 1) + np.diag(both[1:-1], -1)
        step = np.linalg.solve(
            information, low[1:] + high[:-1] + np.linalg.cholesky(information) @ rng.standard_normal(len(cuts))
        )
        # No cut moves by more than a half, and no gap shrinks by more than half of itself.
        step /= max(1, 2 * np.abs(step).max(), (-2 * np.diff(step) / np.diff(cuts)).max(initial=0))
        cuts = cuts[0] + step[0] + np.cumsum([0, *np.maximum(np.diff(cuts + step), 1e-3)])
        return replace(link, cuts=cuts.astype(np.float32)[None])

    def observe(self, link: Link, score: np.ndarray, rng: np.random.Generator | None) -> float:
        assert rng is not None
        cuts, stream = outer_cuts(link), key(rng)

        def work(span: slice) -> float:
            scratch = np.empty(span.stop - span.start, np.float32)
            return ordinal_latent(
                stream, span.start, self.level[span], cuts, score[span], self.weight[span], scratch, self.latent[span]
            )

        return sum(run(work, self.spans, self.threads))


class Logistic(Likelihood):
    def __init__(self, link: Link, y: np.ndarray, weight: np.ndarray, threads: int) -> None:
        super().__init__(link, y, weight, threads)
        self.label, self.precision = self.latent.copy(), weight.copy()

    def observe(self, link: Link, score: np.ndarray, rng: np.random.Generator | None) -> float:
        noise, stream = (1.0, key(rng)) if rng else (0.0, 0)

        def work(span: slice) -> float:
            return logistic_latent(
                stream,
                span.start,
                noise,
                self.label[span],
                score[span],
                self.weight[span],
                self.latent[span],
                self.precision[span],
            )

        return sum(run(work, self.spans, self.threads))


LIKELIHOODS: dict[str, type[Likelihood]] = {"gaussian": Gaussian, "ordinal": Ordinal, "binary": Logistic}
