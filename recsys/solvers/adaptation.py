"""Learning the penalties of SGD and ALS inside a run, from the calibration of its validation rows.

As in Rendle's (2012) adaptive regularisation, the penalties take a step against the validation loss between the
parameters' own steps. Here they do so after each epoch, so one rule serves every model and solver.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from recsys.solvers.calibration import Calibration
from recsys.solvers.epochs import Validation
from recsys.solvers.penalties import BIASES, CONTEXT, FACTORS, Penalties
from recsys.solvers.plan import Adaptation, Optimiser

# The change of a penalty's logarithm, for each unit by which its correlation misses the band.
# Context is often of no use at all, and then its penalty has far to go.
_GAINS = {FACTORS: 4.0, BIASES: 4.0, CONTEXT: 20.0}
_LONGEST_STEP = math.log(2)
_FARTHEST = math.log(1e4)  # from the start; by then a penalty has muted its part, or left it free

# Noise that has been learned is slow to fade, so it is quicker to start again with a higher penalty.
# That is done at a correlation below the first, or once a penalty has risen by the second to no avail.
_OVERFITTED = {FACTORS: -0.09, BIASES: -0.09, CONTEXT: -0.03}
_VAIN_RISE = math.log(3)
_RESTART_STEPS = (math.log(3), math.log(100))  # the shortest and the longest
_MOST_RESTARTS = 4


@dataclass
class Fixed:
    """A `Steering` that keeps to the penalties that were given."""

    penalties: Penalties

    def after_epoch(self, solver: Optimiser, loss: float) -> bool:
        return True


class Adaptive:
    """A `Steering` for all of a fit's runs, which moves each penalty until its correlation lies within its band."""

    def __init__(self, adaptation: Adaptation, validation: Validation) -> None:
        self.adaptation = adaptation
        self.penalties = adaptation.start
        self._calibration = Calibration(validation.rows, validation.plan.layout, adaptation.context)
        self._is_binary = validation.plan.link.kind == "binary"
        self._is_sgd = validation.plan.solver == "sgd"
        self._has_hashed_pairs = validation.plan.terms.extra_slots > 0
        self._restarts = 0
        self._losses: list[float] = []  # of this run
        self._moved = dict.fromkeys(adaptation.bands, 0.0)  # each penalty's logarithm, since the start
        self._rises = dict.fromkeys(adaptation.bands, 0.0)  # of each penalty's logarithm, since the best epoch

    def _move(self, name: str, step: float) -> None:
        """Add `step` to a penalty's logarithm."""
        step = float(np.clip(step, -_FARTHEST - self._moved[name], _FARTHEST - self._moved[name]))
        if name == CONTEXT:
            self.penalties = self.penalties.with_groups_scaled(self.adaptation.context, math.exp(step))
        else:
            self.penalties = self.penalties.scaled(name, math.exp(step))
        self._moved[name] += step
        self._rises[name] += step

    def _has_stalled(self, correlation: float) -> bool:
        """Return whether the last epoch gained less than would stretching a part that has this correlation.

        Until then, the part may be too small only because it is still being learned.
        """
        if len(self._losses) < 2:
            return False
        before, now = self._losses[-2:]
        gain_of_stretching = correlation**2 / 2 * (1 if self._is_binary else now)
        return before - now < gain_of_stretching

    def _step(self, name: str, correlation: float) -> float:
        """Return the change of a penalty's logarithm."""
        low, high = self.adaptation.bands[name]
        low -= self._calibration.standard_error
        if correlation < low:
            return min(_GAINS[name] * (low - correlation), _LONGEST_STEP)
        if correlation > high and self._has_stalled(correlation):
            return -min(_GAINS[name] * (correlation - high), _LONGEST_STEP)
        return 0.0

    def _should_restart(self, name: str, correlation: float) -> bool:
        is_overfitted = correlation < _OVERFITTED[name] - self._calibration.standard_error
        is_slow_to_fade = self._is_sgd or name == CONTEXT  # ALS solves for each vector anew
        has_risen_in_vain = max(self._rises.values()) > _VAIN_RISE
        return ((is_overfitted and is_slow_to_fade) or has_risen_in_vain) and self._restarts < _MOST_RESTARTS

    def _restart(self, name: str, correlation: float) -> None:
        shortest, longest = _RESTART_STEPS
        step = longest if name == CONTEXT else min(max(-_GAINS[name] * correlation, shortest), longest)
        self._move(name, step)
        if name == CONTEXT and self._has_hashed_pairs:  # those belong to no column, so they are muted all together
            self._move(FACTORS, step)
        self._restarts += 1
        self._losses = []

    def after_epoch(self, solver: Optimiser, loss: float) -> bool:
        if loss < min(self._losses, default=math.inf):
            self._rises = dict.fromkeys(self._rises, 0.0)
        self._losses.append(loss)
        found = self._calibration.correlations(solver.current().members[""])
        correlations = {name: found[name] for name in self.adaptation.bands}

        worst = min(correlations, key=lambda name: correlations[name] - _OVERFITTED[name])
        if self._should_restart(worst, correlations[worst]):
            self._restart(worst, correlations[worst])
            return False
        for name, correlation in correlations.items():
            self._move(name, self._step(name, correlation))
        return True
