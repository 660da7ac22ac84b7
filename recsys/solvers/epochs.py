"""The loops over one solver's epochs: to the end of a chain, or until the validation error stops falling."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from recsys.encoding.rows import Rows
from recsys.errors import InputError
from recsys.kernels.clock import compiling
from recsys.measures import auc, log_loss, rmse
from recsys.progress import track
from recsys.solvers.penalties import Penalties
from recsys.solvers.plan import EpochRecord, Optimiser, Plan, Sampling, Solver
from recsys.solvers.source import AMPLE_HELD_OUT
from recsys.solvers.state.predictive import Predictive, predict_mean

Trace = list[EpochRecord]

_MEASURES = {"rmse": rmse, "logloss": log_loss, "auc": auc}
_LEAST_PROGRESS = 1e-4
_LEAST_PROGRESS_OF_LARGE_DATA = 3e-4  # whose epochs cost more
_PATIENT_SHARE = 0.2  # of the epochs so far; slow progress takes longer to show through the noise of SGD


@dataclass(frozen=True)
class Validation:
    """Held-out rows, which judge a fit by the plan's measure."""

    rows: Rows
    plan: Plan

    @property
    def is_ample(self) -> bool:
        """Whether there are as many rows as large data holds out, give or take chance."""
        return len(self.rows) >= 0.9 * AMPLE_HELD_OUT

    @property
    def least_progress(self) -> float:
        """The share by which an epoch must lower the loss to count as progress."""
        return _LEAST_PROGRESS_OF_LARGE_DATA if self.is_ample else _LEAST_PROGRESS

    def has_waited_enough(self, epoch: int, last_progress: int) -> bool:
        """Return whether a run should stop early after this epoch. Ample rows show sooner that progress has ended."""
        if self.plan.patience is None:
            return False
        patience = self.plan.patience - 1 if self.is_ample else self.plan.patience
        return epoch - last_progress >= max(patience, _PATIENT_SHARE * last_progress)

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

    path: list[Penalties] = field(default_factory=list)  # those of each epoch, up to the chosen one
    loss: float = np.inf  # on the validation rows, at that epoch
    trace: Trace = field(default_factory=list)
    was_given_up: bool = False

    @property
    def epochs(self) -> int:
        """The chosen epoch: the best, or else the last."""
        return len(self.path)


class Steering(Protocol):
    """Says which penalties each epoch of a run takes."""

    penalties: Penalties  # of the next epoch

    def after_epoch(self, solver: Optimiser, loss: float) -> bool:
        """Take note of the validation loss, and return whether the run should go on."""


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


def follow(solver: Optimiser, path: list[Penalties]) -> Run:
    """Run an epoch with each of these penalties. The solver has been started with the first."""
    run = Run(path)
    for record in _run_epochs(solver, len(path), "training"):
        run.trace.append(record)
        if len(run.trace) < len(path):
            solver.set_penalties(path[len(run.trace)])
    return run


def optimise(solver: Optimiser, steering: Steering, validation: Validation, on_best: Callable[[Run], None]) -> Run:
    """Run the plan's epochs or, if it stops early, until the loss on the validation rows has ceased to fall.

    `on_best` is called whenever the epoch that has just ended becomes the run's chosen one.
    """
    plan = validation.plan
    run = Run()
    path = []
    last_progress = 0
    for record in _run_epochs(solver, plan.most_epochs if plan.patience else plan.epochs, "training"):
        run.trace.append(record)
        path.append(steering.penalties)
        if plan.adaptation:
            record["reg"] = steering.penalties.factors
        record["validation"] = validation.score(validation.predict(solver.current()))
        loss = validation.loss(record["validation"])
        if loss < run.loss - validation.least_progress * abs(loss):
            last_progress = len(path)
        if plan.patience is None or loss < run.loss:
            run.path, run.loss = path.copy(), loss
            on_best(run)
        if not steering.after_epoch(solver, loss):
            run.was_given_up = True
            break
        if validation.has_waited_enough(len(path), last_progress):
            break
        solver.set_penalties(steering.penalties)
    return run
