"""Time effects: a bias for each of a user's bursts of activity, from one second to most of a day.

Ratings given in one sitting share a mood and a reason. A time at which the user has no training
rows, such as any later date, gets no effect, so the future is predicted as if there were no clock.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recsys.kernels.bursts import update_bursts
from recsys.parallel import balanced, run
from recsys.solvers.chance import key
from recsys.stored import require, require_array, stored

# A burst lasts 2^shift seconds. Longer ones would soak up slow drift, and so predict the future worse.
SHIFTS = (16, 12, 8, 4, 0)
_TIME_BITS = 34
_EPOCH = 2.0**32  # added to times, so that the years from 1834 to 2378 fit
_FIXED_PENALTY = 25.0  # for ALS, and where sampling starts


def moments(user: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """One sortable integer for each (user, time). Missing times fall together, long ago."""
    clock = np.clip(np.nan_to_num(seconds + _EPOCH), 0, 2.0**_TIME_BITS - 1).astype(np.int64)
    return clock + (user.astype(np.int64) << _TIME_BITS)


@stored
@dataclass(frozen=True, eq=False)
class Bursts:
    """The learned effects at one time scale."""

    shift: int
    keys: np.ndarray  # ascending: `moments` >> shift
    effect: np.ndarray
    variance: float  # of an effect that has not been seen

    def find(self, moment: np.ndarray, timed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's effect, and the variance that it leaves unexplained."""
        place = np.minimum(np.searchsorted(self.keys, moment >> self.shift), len(self.keys) - 1)
        known = (self.keys[place] == moment >> self.shift) & timed
        return self.effect[place] * known, np.float32(self.variance) * ~known

    def spans(self) -> tuple[np.ndarray, np.ndarray]:
        """Each effect's user, and the second since 1970 at which it starts."""
        user, clock = np.divmod(self.keys << self.shift, 1 << _TIME_BITS)
        return user, clock - int(_EPOCH)

    def check(self) -> None:
        require_array(self.keys, np.int64, (None,), "time effects")
        require_array(self.effect, np.float32, self.keys.shape, "time effects")
        require(len(self.keys) and self.shift in SHIFTS and 0 <= self.variance < 1e30, "time effects")


class BurstEffects:
    """The effects at one time scale while they are being learned."""

    def __init__(self, shift: int, keys: np.ndarray) -> None:
        self.shift, self.keys = shift, keys
        self.effect, self.total = np.zeros(len(keys), np.float32), np.zeros(len(keys), np.float32)
        self.free = len(keys) - len(run_starts(keys >> (_TIME_BITS - shift)))  # each user's sum is fixed
        self.penalty, self.kept, self.variance = _FIXED_PENALTY, 0, 0.0

    def draw_penalty(self, rng: np.random.Generator) -> None:
        self.penalty = float(rng.gamma(1 + self.free / 2) / (0.01 + float(self.effect @ self.effect) / 2))

    def keep(self) -> None:
        """Count the present effects towards their posterior mean."""
        self.total += self.effect
        self.variance += 1 / self.penalty
        self.kept += 1

    def learned(self, averaged: bool) -> Bursts:
        if averaged:
            return Bursts(self.shift, self.keys, self.total / self.kept, self.variance / self.kept)
        return Bursts(self.shift, self.keys, self.effect.copy(), 1 / self.penalty)


class BurstRows:
    """Where the bursts of one time scale lie, in rows sorted by `moments`."""

    def __init__(self, shift: int, moment: np.ndarray, threads: int) -> None:
        starts = run_starts(moment >> shift)
        self.shift, self.keys, self.threads = shift, moment[starts] >> shift, threads
        self.starts = np.append(starts, len(moment)).astype(np.int32)
        self.firsts = np.append(run_starts(moment[starts] >> _TIME_BITS), len(starts))
        self.spans = balanced(np.diff(self.starts[self.firsts]) + 8 * np.diff(self.firsts), 1, 2e5, 2e5)

    def update(
        self,
        effect: np.ndarray,
        penalty: float,
        precision: np.ndarray,
        residual: np.ndarray,
        rng: np.random.Generator | None,
    ) -> None:
        noise, stream = (1.0, key(rng)) if rng else (0.0, 0)

        def work(span: slice) -> None:
            scratch = np.empty((2, self.firsts[span.stop] - self.firsts[span.start]), np.float32)
            update_bursts(
                span.start,
                span.stop,
                self.firsts,
                self.starts,
                penalty,
                noise,
                stream,
                precision,
                residual,
                effect,
                *scratch,
            )

        run(work, self.spans, self.threads)


def run_starts(values: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))


def burst_counts(moment: np.ndarray) -> np.ndarray:
    """The number of users, of bursts at each of `SHIFTS`, and of rows, given sorted `moments`."""
    differing = moment[1:] ^ moment[:-1]
    return np.array([*(1 + np.count_nonzero(differing >= 1 << shift) for shift in (_TIME_BITS, *SHIFTS)), len(moment)])


def useful_shifts(counts: np.ndarray) -> list[int]:
    """The time scales that cut the rows finer than the one before, yet leave rows together."""
    shifts, coarser = [], counts[0]
    for shift, count in zip(SHIFTS, counts[1:], strict=False):
        if 1.1 * coarser < count < 0.85 * counts[-1]:
            shifts.append(shift)
            coarser = count
    return shifts
