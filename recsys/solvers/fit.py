"""What training produces."""

from __future__ import annotations

from dataclasses import dataclass

from recsys.solvers.epochs import Run, Trace
from recsys.solvers.penalties import Penalties
from recsys.solvers.plan import Solver
from recsys.solvers.sgd.descent import Descent
from recsys.solvers.state.adagrad import AdaGradState
from recsys.solvers.state.predictive import Predictive


@dataclass(frozen=True)
class Fit:
    """A trained model, and how it came about."""

    model: Predictive
    trace: Trace
    epochs: int
    penalties: Penalties | None = None  # of the last epoch
    adagrad: AdaGradState | None = None
    burn_in: int = 0
    chains: int = 1

    @classmethod
    def of(cls, solver: Solver, run: Run) -> Fit:
        """Return the fit as it stands at the end of a run's chosen epoch."""
        adagrad = solver.adagrad_state() if isinstance(solver, Descent) else None
        return cls(solver.result(), run.trace, run.epochs, run.path[-1], adagrad)
