"""What a solver is asked to do, and what it must offer to the loops that run it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

from recsys.encoding.rows import Layout
from recsys.solvers.penalties import Penalties
from recsys.solvers.state.adagrad import AdaGradState
from recsys.solvers.state.link import Link
from recsys.solvers.state.parameters import Parameters
from recsys.solvers.state.predictive import Predictive
from recsys.solvers.state.terms import Terms

EpochRecord = dict[str, float]  # a line of a model's trace


def chain_column(name: str, chain: int, chains: int) -> str:
    """Return the column of a trace that holds one chain's own values. The column `name` is the mean of all."""
    return name if chains == 1 else f"{name}_{chain}"


class LearningRates(NamedTuple):
    biases: float = 0.0
    pairs: float = 0.0


class Band(NamedTuple):
    """The correlations at which a penalty is left as it is; see `recsys.solvers.calibration`."""

    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Adaptation:
    """Which penalties are learned from validation rows, and from where."""

    start: Penalties
    bands: dict[str, Band]  # by the name of the penalty
    context: list[str]  # the columns that share the penalty `CONTEXT`


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A model's settings, with every automatic choice made that does not need training."""

    solver: str  # "sgd", "als" or "mcmc"
    layout: Layout
    terms: Terms
    link: Link
    history: bool  # whether who rated what is a feature
    seed: int
    threads: int
    bounds: tuple[float, float]  # of the target
    measure: str  # of the error on validation rows: "rmse", "logloss" or "auc"
    epochs: int = 0  # when not stopping early

    # MCMC
    burn_in: int | None = None  # None to end it on the evidence of the training loss
    draws: int = 1  # the most to keep, of all the chains together
    chains: int = 1

    # SGD and ALS
    penalties: Penalties | None = None  # unless they are learned
    adaptation: Adaptation | None = None
    is_accelerated: bool = False
    first_reg: float = 0.0  # if it is higher, a given penalty on the factors is reached from this one
    patience: int | None = None  # epochs without progress before stopping; None for no early stopping
    most_epochs: int = 0  # when stopping early
    rates: LearningRates = field(default_factory=LearningRates)
    starts_small: bool = False  # whether SGD has the epochs to grow the entities' vectors from almost nothing


class Solver(Protocol):
    """One run of SGD, ALS or Gibbs sampling."""

    def epoch(self) -> EpochRecord:
        """Take one pass over the rows, and return at least the training "loss"."""

    def current(self) -> Predictive:
        """Return the present parameters, which later epochs will overwrite."""

    def result(self) -> Predictive:
        """Return the model to keep if the run ends here."""


class Optimiser(Solver, Protocol):
    """A run of SGD or ALS."""

    def set_penalties(self, penalties: Penalties) -> None:
        """Go on from the present parameters with other penalties."""


@runtime_checkable
class Continuing(Optimiser, Protocol):
    """A run of SGD or ALS that need not start from nothing."""

    def carry_on(self, parameters: Parameters, adagrad: AdaGradState | None) -> None:
        """Start from a fit of the same features to most of the same rows."""


@runtime_checkable
class Sampling(Solver, Protocol):
    """A run of Gibbs sampling."""

    @property
    def burn_in(self) -> int | None:
        """The number of sweeps that were discarded, or None while the burn-in lasts."""
