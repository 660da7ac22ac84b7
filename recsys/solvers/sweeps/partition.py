"""The work of a sweep's row step on one partition of the rows, whether a thread does it or a cluster's worker."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recsys.data.schema import USER
from recsys.encoding.rows import Rows
from recsys.kernels.jit import Array, aligned
from recsys.solvers.plan import Plan
from recsys.solvers.state.link import Link
from recsys.solvers.state.terms import FactorTerms, with_vectors
from recsys.solvers.sweeps.likelihoods import LIKELIHOODS, Logistic
from recsys.solvers.sweeps.pairs import draw_pair_biases
from recsys.solvers.sweeps.rescaling import Rescaling
from recsys.solvers.sweeps.sessions import SessionRows
from recsys.solvers.sweeps.user_scales import draw_user_scales

_PAIR_STREAM = 2  # of random numbers, beside those of the sessions and of the users' scales
_PRIOR_SHARE = 0.003  # of each click's weight


def smooth_clicks(clicks: Array, rate: float) -> Array:
    """Move each 0 or 1 a little towards the `rate` of clicks in all the rows.

    This is a conjugate prior on the rows' scores. Where features all but separate the clicks from the other rows,
    the likelihood gains from ever larger parameters, and learned variances would follow them without end.
    """
    return clicks + _PRIOR_SHARE * (rate - clicks)


@dataclass(frozen=True, kw_only=True)
class ChainState:
    """A chain's parameters at one moment."""

    link: Link
    w0: float
    w: Array
    V: Array
    session_biases: list[Array]  # at each time scale; none if the chain has no time effects
    session_penalties: list[float]
    pair_biases: Array | None
    pair_penalty: float
    user_scales: Array | None  # of each user's cut points, if the chain has them
    scale_shape: float | None  # of their prior, if they are to be drawn in this sweep


class Explanation(NamedTuple):
    """What `Partition.explain` reports to the chain."""

    sums: Array  # the two of `Observation.sums`, then the summed loss
    session_biases: list[Array]  # the new ones of the partition's users, at each time scale
    pair_biases: Array | None  # the new ones of their pairs
    user_scales: Array | None  # the new ones, of the users from `first_user` on
    first_user: int


class Partition:
    """As many rows as one task works on. With blocks, they are all the rows of some users or items.

    A row's score is its features' terms plus its offset: the intercept and its sessions' and pair's biases. The
    public steps compute what they need from a `ChainState`. A subclass that can store values between them overrides the
    private methods.
    """

    sessions: SessionRows | None = None  # if the partition has all the rows of its users, and they have times
    session_spans: list[slice]  # of those users' sessions among all, at each time scale
    pair: Array | None = None  # the place of each row's pair among all, if pairs have biases

    def __init__(self, rows: Rows, plan: Plan) -> None:
        """The `rows` are numbered by slot, and in order of any user."""
        self.slots = rows.index
        self.entries = rows.entries
        self.terms = with_vectors(plan.terms)
        targets = rows.targets
        weight = rows.weight
        if plan.solver == "mcmc" and plan.link.kind == "binary":
            targets = smooth_clicks(targets, plan.link.click_rate)
        self.is_weighted = weight is not None
        self.likelihood = LIKELIHOODS[plan.link.kind](plan.link, targets, weight)

    def scale_evidence(self, state: ChainState, change: Rescaling) -> Array:
        """Return these rows' `Logistic.scale_evidence`, as it would be after the change."""
        assert isinstance(self.likelihood, Logistic)
        linear = FactorTerms(0).scores(self.slots, self.entries, state.w[None], aligned(1, len(state.w), 0))[0]
        pairs = self._terms(state.w, state.V) - linear
        linear *= np.exp(change.log_linear)
        pairs *= np.exp(change.log_pairs)
        score = linear + pairs + (self._offset(state) + np.float32(change.shift))
        return self.likelihood.scale_evidence(linear=linear, pairs=pairs, score=score)

    def link_evidence(self, state: ChainState) -> Array:
        """Return these rows' `Likelihood.evidence`."""
        return self.likelihood.evidence(state.link, self._scores(state), self._cut_scales(state))

    def explain(self, state: ChainState, stream: int | None) -> Explanation:
        """Observe the rows, and update their users' scales and the biases of their sessions and pairs."""
        score = self._scores(state)
        observation = self.likelihood.observe(state.link, score, stream, self._cut_scales(state))
        loss = self.likelihood.summed_loss(observation, score)
        scales, first_user = None, 0
        if state.scale_shape is not None:
            assert stream is not None and state.user_scales is not None
            weight = self.likelihood.row_weights
            first_user = self._users.start
            scales = state.user_scales[self._users].copy()
            draw_user_scales(scales, state.scale_shape, self._user_starts, weight, score, observation, stream)
        residual = np.subtract(observation.latent, score, out=score)
        biases = []
        if state.session_biases and self.sessions:
            biases = [bias[own].copy() for bias, own in zip(state.session_biases, self.session_spans, strict=True)]
            change = self.sessions.update(
                biases, state.session_penalties, precision=observation.precision, residual=residual, stream=stream
            )
            residual -= change
            self._note_session_change(change)
        pair_biases = self._draw_pair_biases(state, residual, observation.precision, stream)
        self._note_residual(state, residual, observation.precision)
        sums = np.array([*observation.sums(residual), loss], np.float64)
        return Explanation(sums, biases, pair_biases, scales, first_user)

    def _draw_pair_biases(
        self, state: ChainState, residual: Array, precision: Array, stream: int | None
    ) -> Array | None:
        """Return the new biases of these rows' pairs, and keep `residual` true."""
        if self.pair is None or state.pair_biases is None or stream is None:
            return None
        first = self.pair.min()
        own_pair = self.pair - first
        old = state.pair_biases[first : self.pair.max() + 1]
        rng = np.random.default_rng([stream, _PAIR_STREAM])
        new = draw_pair_biases(old, state.pair_penalty, own_pair, precision=precision, residual=residual, rng=rng)
        residual -= (new - old).take(own_pair)
        return new

    @cached_property
    def _users(self) -> slice:
        user = self.slots[:, USER]
        return slice(int(user[0]), int(user[-1]) + 1)

    @cached_property
    def _user_starts(self) -> Array:
        """The first row of each of `_users`, and then the number of rows."""
        return np.searchsorted(self.slots[:, USER], np.arange(self._users.start, self._users.stop + 1))

    def _cut_scales(self, state: ChainState) -> Array | None:
        return None if state.user_scales is None else state.user_scales.take(self.slots[:, USER])

    def _terms(self, w: Array, V: Array) -> Array:
        """Return each row's sum of linear and pair terms."""
        return self.terms.scores(self.slots, self.entries, w[None], V[None])[0]

    def _own_terms(self, state: ChainState, sums: Array) -> Array:
        """Return the terms of the rows' own features alone, and fill `sums`; see `Targets`."""
        assert isinstance(self.terms, FactorTerms)
        no_blocks = np.zeros((len(sums), 0), np.int32)
        return self.terms.scores(no_blocks, self.entries, state.w[None], state.V[None], sums)[0]

    def _offset(self, state: ChainState) -> Array | np.float32:
        """Return each row's offset, or the one that all have."""
        offset = self._intercept_and_sessions(state)
        if self.pair is None or state.pair_biases is None:
            return offset
        return offset + state.pair_biases.take(self.pair)

    def _intercept_and_sessions(self, state: ChainState) -> Array | np.float32:
        raise NotImplementedError

    def _scores(self, state: ChainState) -> Array:
        return self._terms(state.w, state.V) + self._offset(state)

    def _note_session_change(self, change: Array) -> None:
        """Hear by how much each row's session biases have moved."""

    def _note_residual(self, state: ChainState, residual: Array, precision: Array) -> None:
        """Hear how far each row's latent value lies from its score, and with what precision."""
