"""Learning a bias for each of a user's sessions, during the sweeps.

A row's moment is its user and its time as one integer; see `recsys.solvers.state.sessions.moments`.
"""

from __future__ import annotations

import numpy as np

from recsys.kernels.jit import Array
from recsys.kernels.sessions import Sessions, add_to_sessions, update_session_effects
from recsys.solvers.rng import KEY_LIMIT
from recsys.solvers.state.sessions import SHIFTS, TIME_BITS, SessionScale
from recsys.solvers.sweeps.biases import GroupBiases

_FIXED_PENALTY = 25.0  # for ALS, and where sampling starts

# A time scale is used if it has enough more sessions than the one before, and enough fewer than there are rows.
_LEAST_REFINEMENT = 1.1
_MOST_SESSIONS_PER_ROW = 0.85


def _run_starts(values: Array) -> Array:
    """Return the position of the first of each run of equal values."""
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))


class SessionBiases(GroupBiases):
    """The biases at one time scale while they are being learned."""

    def __init__(self, shift: int, keys: Array) -> None:
        users = len(_run_starts(keys >> (TIME_BITS - shift)))
        super().__init__(keys, penalty=_FIXED_PENALTY, degrees_of_freedom=len(keys) - users)  # each user's sum is fixed
        self.shift = shift

    def current(self) -> SessionScale:
        return SessionScale(self.shift, self.keys, self.bias.copy(), variance=1 / self.penalty)

    def posterior_mean(self) -> SessionScale:
        return SessionScale(self.shift, self.keys, *self._means())


class SessionRows:
    """Where the sessions of each time scale lie, among all the rows of some users."""

    def __init__(self, shifts: list[int], moment: Array) -> None:
        order = np.argsort(moment)
        moment = moment[order]
        self._scales: list[Sessions] = []
        session = np.zeros(len(moment), np.int32)  # of each row in that order, at the latest scale
        for shift in shifts:
            first_rows = _run_starts(moment >> shift)
            first_sessions = _run_starts(moment[first_rows] >> TIME_BITS)
            rows = np.diff(first_rows, append=len(moment))
            user_starts = np.append(first_sessions, len(rows))
            self._scales.append(Sessions(user_starts, rows.astype(np.float32), parent=session[first_rows]))
            session = np.arange(len(rows), dtype=np.int32).repeat(rows)
        self._row_session = np.empty_like(session)  # at the shortest scale
        self._row_session[order] = session

    def _sums(self, precision: Array, residual: Array) -> list[Array]:
        """Return the sums of the precisions and of the weighted residuals, as (2, sessions) for each scale."""
        if len(precision) == 1:
            precision = np.full(len(residual), precision[0])
        session, values = self._row_session, (precision, precision * residual)
        sums = [np.zeros((2, len(scale.rows)), np.float32) for scale in self._scales]
        for scale, own in zip(reversed(self._scales), reversed(sums), strict=True):
            add_to_sessions(session, *values, own)
            session, values = scale.parent, (own[0], own[1])
        return sums

    def update(
        self, biases: list[Array], penalties: list[float], *, precision: Array, residual: Array, stream: int | None
    ) -> Array:
        """Draw these users' `biases` at each scale or, with no `stream`, solve for them. Return each row's change."""
        noise = 0.0
        keys = [0] * len(biases)
        if stream is not None:
            noise = 1.0
            keys = np.random.default_rng(stream).integers(KEY_LIMIT, size=len(biases)).tolist()
        parent_change = np.zeros(1, np.float32)
        all_sums = self._sums(precision, residual)
        for scale, sums, bias, penalty, key in zip(self._scales, all_sums, biases, penalties, keys, strict=True):
            change, scratch = np.empty((2, len(bias) + 1), np.float32)
            update_session_effects(scale, sums, parent_change, penalty, noise, key, bias, change, scratch)
            parent_change = change
        return parent_change.take(self._row_session)


def session_keys(moment: Array, shifts: list[int]) -> list[Array]:
    """Return the `SessionScale.keys` of these moments, for each shift."""
    moment = np.sort(moment)
    row_keys = (moment >> shift for shift in shifts)
    return [keys[_run_starts(keys)] for keys in row_keys]


def session_counts(moment: Array) -> Array:
    """Return the number of users, of sessions at each of `SHIFTS`, and of rows, among these moments."""
    moment = np.sort(moment)
    changed_bits = moment[1:] ^ moment[:-1]
    distinct = [1 + np.count_nonzero(changed_bits >= 1 << shift) for shift in (TIME_BITS, *SHIFTS)]
    return np.array([*distinct, len(moment)])


def useful_shifts(counts: Array) -> list[int]:
    """Return the time scales that cut the rows finer than the one before, yet leave rows together.

    `counts` are the `session_counts` of all the rows.
    """
    coarser, *sessions, rows = counts
    shifts = []
    for shift, count in zip(SHIFTS, sessions, strict=True):
        if _LEAST_REFINEMENT * coarser < count < _MOST_SESSIONS_PER_ROW * rows:
            shifts.append(shift)
            coarser = count
    return shifts
