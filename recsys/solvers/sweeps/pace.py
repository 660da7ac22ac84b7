"""How boldly and for how long a Gibbs chain runs, which depends on how many rows its users and items have.

An entity with few rows is known mostly by its prior, and that prior by such entities, so the two hold each other
still. Where the data are *dense*, the rows decide, and the chain mixes far sooner.
"""

from __future__ import annotations

from recsys.encoding.rows import Layout

SWEEPS = 200  # by default, after any burn-in that the caller gives

# Each draw lands on the far side of its conditional mean (Adler 1981). The chain then takes longer
# strides, and the errors of neighbouring draws partly cancel.
OVER_RELAXATION = -0.85
_MOST_OVER_RELAXATION = -0.98
_FEW_ROWS = 20  # of an entity, on average

_DENSE_ROWS = 40  # of each user and of each item, on average
_FEWEST_DENSE_SWEEPS = 130
_DENSE_SWEEPS_PER_DRAW = 2


def over_relaxation(rows_each: float) -> float:
    """Return the over-relaxation of a block whose entities have this many rows on average.

    Each row brings in the noise of a partner's draws, so the more there are, the less an entity needs of its own.
    """
    slack = (1 + OVER_RELAXATION) * _FEW_ROWS / max(rows_each, _FEW_ROWS)
    return max(slack - 1, _MOST_OVER_RELAXATION)


def is_dense(layout: Layout, rows: int) -> bool:
    """Return whether the rows have only users and items, and are many for each of them."""
    if layout.groups or not layout.blocks:
        return False
    return rows >= _DENSE_ROWS * max(len(block) for block in layout.blocks)


def default_sweeps(layout: Layout, rows: int, draws: int) -> int:
    """Return the length of a chain that keeps this many draws. On dense data, they limit its accuracy."""
    if not is_dense(layout, rows):
        return SWEEPS
    return min(max(_DENSE_SWEEPS_PER_DRAW * draws, _FEWEST_DENSE_SWEEPS), SWEEPS)
