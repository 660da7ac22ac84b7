"""Likelihoods for the sweeps: each turns the rows into Gaussian targets with precisions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from recsys.kernels.latent import cut_slopes, logistic_latent, ordinal_latent
from recsys.parallel import run, spans
from recsys.solvers.link import Link
from recsys.solvers.priors import key

_ROWS_PER_TASK = 1 << 15
_FAR = 1e4


class Likelihood:
    """After `update`, each row is a normal observation `latent` of its score, with `precision`."""

    def __init__(self, link: Link, y: np.ndarray, weight: np.ndarray, threads: int) -> None:
        self.link, self.weight, self.threads = link, weight, threads
        self.total_weight = float(weight.sum(dtype=np.float64))
        self.precision = weight
        self.spans = spans(len(y), _ROWS_PER_TASK)
        self.latent = link.internal(y)

    def update(self, score: np.ndarray, rng: np.random.Generator | None) -> float:
        """Draw what is latent or, with no `rng`, take its mean. Returns the loss of `score`."""
        raise NotImplementedError


class Gaussian(Likelihood):
    def squared_error(self, score: np.ndarray) -> float:
        def work(span: slice) -> float:
            error = self.latent[span] - score[span]
            return float((error * self.weight[span]) @ error)

        return sum(map(work, self.spans))

    def update(self, score: np.ndarray, rng: np.random.Generator | None) -> float:
        squares = self.squared_error(score)
        variance = (squares + 0.1) / (2 * rng.gamma(0.5 + self.total_weight / 2) if rng else self.total_weight)
        self.link = replace(self.link, noise=np.array([max(variance, 1e-5)], np.float32))
        if rng:
            self.precision = self.weight / self.link.noise
        return self.link.spread * float(np.sqrt(squares / self.total_weight))


class Ordinal(Likelihood):
    """The ordered probit (Albert and Chib 1993)."""

    def __init__(self, link: Link, y: np.ndarray, weight: np.ndarray, threads: int) -> None:
        super().__init__(link, y, weight, threads)
        self.level = np.searchsorted(link.levels, y).astype(np.uint16)

    @property
    def _cuts(self) -> np.ndarray:
        return np.array([-_FAR, *self.link.cuts[0], _FAR], np.float32)

    def _draw_cuts(self, score: np.ndarray, rng: np.random.Generator) -> None:
        """Draw from the Laplace approximation to their conditional, with the latent values
        integrated out: given those, a cut could move only as far as the gap between two rows."""
        cuts = self._cuts

        def work(span: slice) -> np.ndarray:
            sums, scratch = np.zeros((len(cuts) - 1, 5)), np.empty((2, span.stop - span.start), np.float32)
            cut_slopes(self.level[span], cuts, score[span], self.weight[span], *scratch, sums)
            return sums

        low, high, low2, high2, both = np.sum(run(work, self.spans, self.threads), axis=0).T
        information = np.diag(low2[1:] + high2[:-1] + 1) + np.diag(both[1:-1], 1) + np.diag(both[1:-1], -1)
        step = np.linalg.solve(information, low[1:] + high[:-1] + np.linalg.cholesky(information) @ rng.standard_normal(len(cuts) - 2))
        while (np.diff(cuts[1:-1] + step) < 0.5 * np.diff(cuts[1:-1])).any() or np.abs(step).max() > 0.5:
            step /= 2
        self.link = replace(self.link, cuts=(cuts[1:-1] + step).astype(np.float32)[None])

    def update(self, score: np.ndarray, rng: np.random.Generator | None) -> float:
        assert rng is not None
        self._draw_cuts(score, rng)
        return self.draw_latent(score, rng)

    def draw_latent(self, score: np.ndarray, rng: np.random.Generator) -> float:
        cuts, stream = self._cuts, key(rng)

        def work(span: slice) -> float:
            scratch = np.empty(span.stop - span.start, np.float32)
            return ordinal_latent(stream, span.start, self.level[span], cuts, score[span], self.weight[span],
                                  scratch, self.latent[span])  # fmt: skip

        return sum(run(work, self.spans, self.threads)) / self.total_weight


class Logistic(Likelihood):
    def __init__(self, link: Link, y: np.ndarray, weight: np.ndarray, threads: int) -> None:
        super().__init__(link, y, weight, threads)
        self.label, self.precision = self.latent.copy(), weight.copy()

    def update(self, score: np.ndarray, rng: np.random.Generator | None) -> float:
        noise, stream = (1.0, key(rng)) if rng else (0.0, 0)

        def work(span: slice) -> float:
            return logistic_latent(stream, span.start, noise, self.label[span], score[span], self.weight[span],
                                   self.latent[span], self.precision[span])  # fmt: skip

        return sum(run(work, self.spans, self.threads)) / self.total_weight


LIKELIHOODS: dict[str, type[Likelihood]] = {"gaussian": Gaussian, "ordinal": Ordinal, "binary": Logistic}
