"""When a Gibbs chain has burned in, judged by its training loss.

The loss falls smoothly at first, and then fluctuates. So the burn-in ends once a line through the latest losses is
level. On large data the fluctuations are tiny, and a slow drift goes on long after it has stopped mattering to
predictions. So a line also counts as level if its drift is a small share of the whole fall.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

_FEWEST_SWEEPS = 10
_LARGEST_SHARE = 1 / 3  # of all the sweeps
_WINDOW = 10  # the latest sweeps, through which the line is drawn
_NEGLIGIBLE_DRIFT = 0.05  # over the window, as a share of the whole fall
_CHANCE_DRIFT = 2.0  # over the window, in standard deviations of the losses around the line


def _is_level(losses: np.ndarray) -> bool:
    """Return whether the latest losses have no trend that matters."""
    window = losses[-_WINDOW:]
    position = np.linspace(0, 1, len(window))
    drift, start = np.polyfit(position, window, deg=1)
    scatter = np.std(window - start - drift * position, ddof=2)
    return bool(abs(drift) <= max(_CHANCE_DRIFT * scatter, _NEGLIGIBLE_DRIFT * np.ptp(losses)))


def has_burned_in(losses: Sequence[float], sweeps: int) -> bool:
    """Return whether to end the burn-in after these losses, one for each sweep so far of a chain of `sweeps`."""
    if len(losses) >= int(_LARGEST_SHARE * sweeps):
        return True
    if len(losses) < _FEWEST_SWEEPS or not np.isfinite(losses[-1]):
        return False
    return _is_level(np.array(losses) - losses[0])
