"""The prior of the rows' own features."""

from __future__ import annotations

from copy import deepcopy

import numpy as np

from recsys.arrays import offsets
from recsys.kernels.jit import LANES, Array, aligned
from recsys.kernels.solve import GaussianPriors
from recsys.solvers.penalties import Penalties, strength
from recsys.solvers.priors.precision import GroupPrecision, pack


class FieldPrior:
    """A zero-mean prior, with one precision matrix for each field."""

    def __init__(
        self, fields: dict[str, int], *, weight: Array, precision: GroupPrecision, penalties: Penalties | None
    ) -> None:
        """`fields` gives each field's number of features, and `weight` is that of each feature's rows."""
        self.names = list(fields)
        sizes = list(fields.values())
        self.starts = offsets(sizes)
        self.field = np.repeat(np.arange(len(fields), dtype=np.int32), sizes)
        self.precisions = [deepcopy(precision) for _ in fields]
        self.mean = aligned(len(weight), precision.width + LANES)
        self.strength = strength(weight) if penalties else np.ones(len(weight), np.float32)
        if penalties:
            self.fix(penalties)

    def fix(self, penalties: Penalties) -> None:
        """Set the priors to these L2 penalties."""
        for name, precision in zip(self.names, self.precisions, strict=True):
            precision.fix(penalties, name)

    def gaussians(self) -> GaussianPriors:
        matrices = np.stack([precision.padded for precision in self.precisions])
        return GaussianPriors(self.mean, matrices, kind=self.field, strength=self.strength)

    def draw(self, w: Array, V: Array, rng: np.random.Generator) -> None:
        """Draw each field's precision, given its features' parameters."""
        by_field = np.split(pack(w, V), self.starts[1:-1])
        for precision, packed in zip(self.precisions, by_field, strict=True):
            precision.draw(precision.scatter(packed), len(packed), rng)

    def rescale(self, factors: Array) -> None:
        """Follow packed parameters that have been multiplied by `factors`."""
        for precision in self.precisions:
            precision.rescale(factors)
