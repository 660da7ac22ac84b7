"""What a chain learns about the rows beside the factorization: biases of sessions and pairs, and the users' scales.

The partitions draw these for their own users. This side gathers them, and learns their priors.
"""

from __future__ import annotations

import numpy as np

from recsys.kernels.jit import Array
from recsys.solvers.state.offsets import Offset
from recsys.solvers.state.sessions import SessionEffects
from recsys.solvers.state.user_scales import UserScales
from recsys.solvers.sweeps.biases import GroupBiases
from recsys.solvers.sweeps.pairs import PairBiases
from recsys.solvers.sweeps.partition import Explanation
from recsys.solvers.sweeps.sessions import SessionBiases
from recsys.solvers.sweeps.user_scales import ScaleDraws


class RowEffects:
    """Those of the three that a chain has."""

    def __init__(self, *, session_keys: dict[int, Array], pair_keys: Array, user_weights: Array | None) -> None:
        """Users have scales if the weight of each one's rows is given."""
        self.sessions = [SessionBiases(shift, keys) for shift, keys in session_keys.items()]
        self.pairs = PairBiases(pair_keys) if len(pair_keys) else None
        self.user_scales = None if user_weights is None else ScaleDraws(user_weights > 0)

    @property
    def biases(self) -> list[GroupBiases]:
        return [*self.sessions, self.pairs] if self.pairs else [*self.sessions]

    def gather(self, explanations: list[Explanation]) -> None:
        """Take the new values from the partitions, which are in order of their users."""
        for number, scale in enumerate(self.sessions):
            np.concatenate([each.session_biases[number] for each in explanations], out=scale.bias)
        if self.pairs:
            drawn = [each.pair_biases for each in explanations if each.pair_biases is not None]
            self.pairs.bias = np.concatenate(drawn)
        for each in explanations:
            if self.user_scales and each.user_scales is not None:
                self.user_scales.put(each.first_user, each.user_scales)

    def draw_priors(self, rng: np.random.Generator, *, of_scales: bool) -> None:
        for biases in self.biases:
            biases.draw_penalty(rng)
        if self.user_scales and of_scales:
            self.user_scales.draw_shape(rng)

    def accumulate(self) -> None:
        """Count the present values towards their posterior means."""
        for biases in self.biases:
            biases.accumulate()
        if self.user_scales:
            self.user_scales.accumulate()

    def current(self) -> tuple[Offset, ...]:
        offsets: list[Offset] = []
        if self.sessions:
            offsets.append(SessionEffects([scale.current() for scale in self.sessions]))
        if self.pairs:
            offsets.append(self.pairs.current())
        if self.user_scales:
            offsets.append(UserScales(self.user_scales.values.copy()))
        return tuple(offsets)

    def posterior_means(self) -> tuple[Offset, ...]:
        offsets: list[Offset] = []
        if self.sessions:
            offsets.append(SessionEffects([scale.posterior_mean() for scale in self.sessions]))
        if self.pairs:
            offsets.append(self.pairs.posterior_mean())
        if self.user_scales:
            offsets.append(UserScales(self.user_scales.posterior_mean()))
        return tuple(offsets)
