"""The loops over one solver's epochs: to the end of a chain, or until the validation error stops falling."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from recsys.encoding.rows import Rows
from recsys.errors import InputError
from recsys.kernels.clock import compiling
from recsys.measures import auc, log_loss, rmse
from recsys.progress import track
from recsys.solvers.penalties import Penalties
from recsys.solvers.plan import EpochRecord, Plan, Sampling, Solver
from recsys.solvers.state.predictive import Predictive, predict_mean

Trace = list[EpochRecord]

_MEASURES = {"rmse": rmse, "logloss": log_loss, "auc": auc}
_LEAST_PROGRESS = 1e-4  # an epoch that lowers the validation loss by a smaller share counts against the patience


@dataclass(frozen=True)
class Validation:
    """Held-out rows, which judge a fit by the plan's measure."""

    rows: Rows
    plan: Plan

    def predict(self, model: Predictive) -> np.ndarray:
        return predict_mean(model, self.rows, self.plan.threads)

    def score(self, predictions: np.ndarray) -> float:
        measure = _MEASURES[self.plan.measure]
        return measure(self.rows.targets, np.clip(predictions, *self.plan.bounds), self.rows.weight)

    def loss(self, score: float) -> float:
        """Return `score`, turned so that lower is better."""
        return float(np.nan_to_num(-score if self.plan.measure == "auc" else score))


@dataclass
class Run:
    """How one run of SGD or ALS went."""

    penalties: Penalties
    epochs: int = 0  # the best epoch, or else the last
    loss: float = np.inf  # on the validation rows, at that epoch
    trace: Trace = field(default_factory=list)


def _run_epochs(solver: Solver, count: int, label: str) -> Iterator[EpochRecord]:
    """Run the epochs, and yield each one's record. Its seconds leave out compiling and the caller's work."""
    seconds = 0.0
    for epoch in track(range(1, count + 1), label, count):
        start = time.perf_counter() - compiling.seconds
        record = solver.epoch()
        seconds += max(time.perf_counter() - compiling.seconds - start, 0)
        if not np.isfinite(record["loss"]):
            raise InputError(
                f"training diverged in epoch {epoch}: lower learning_rate, raise reg, or bring very "
                "large feature values and weights nearer to 1"
            )
        yield {"epoch": epoch, "seconds": seconds, **record}


def sample(sampler: Sampling, plan: Plan, validation: Validation | None) -> Trace:
    """Run Gibbs sampling to its end.

    The validation score is that of the average prediction since the start while burning in, and then of the
    average since the burn-in.
    """
    trace = []
    total = np.zeros(0)
    for record in _run_epochs(sampler, plan.epochs, "sampling"):
        trace.append(record)
        if validation:
            since_burn_in = len(trace) - (sampler.burn_in or 0)
            averaged = since_burn_in or len(trace)
            total = validation.predict(sampler.current()) + (total if averaged > 1 else 0)
            record["validation"] = validation.score(total / averaged)
    return trace


def optimise(
    solver: Solver,
    penalties: Penalties,
    epochs: int,
    *,
    validation: Validation | None = None,
    patience: int | None = None,
    on_best: Callable[[Run], None] | None = None,
) -> Run:
    """Run `epochs`, or stop once `patience` of them have failed to improve on the validation rows.

    `on_best` is called whenever the epoch that has just ended becomes the run's chosen one.
    """
    run = Run(penalties)
    stale_epochs = 0
    for record in _run_epochs(solver, epochs, "training"):
        run.trace.append(record)
        loss = np.inf
        if validation:
            record["validation"] = validation.score(validation.predict(solver.current()))
            loss = validation.loss(record["validation"])
        made_progress = loss < run.loss - _LEAST_PROGRESS * abs(loss)
        stale_epochs = 0 if made_progress else stale_epochs + 1
        if patience is None or loss < run.loss:
            run.epochs, run.loss = len(run.trace), loss
            if on_best:
                on_best(run)
        if patience is not None and stale_epochs >= patience:
            break
    return run
