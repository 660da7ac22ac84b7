"""A network with one hidden layer that scores items, trained with a softmax over each query's items."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from recsys.storage.record import Contents, Record

_HIDDEN_UNITS = 32
_BATCH = 32  # queries
_EPOCHS = 12
_LEAST_STEPS = 200
_MOST_STEPS = 5000
_WARM_UP_STEPS = 20
_LEARNING_RATE = 0.01
_GRADIENT_MEMORY = 0.9
_SQUARE_MEMORY = 0.99
# The penalty is (this / the weight of the choices) to this power. It fades faster than a fixed prior's would, since
# the few choices of a small log also repeat from one holdout to the next.
_PRIOR_CHOICES = 150.0
_PRIOR_POWER = 1.5
# Numbers below these count as zero, since arithmetic on subnormal ones is very slow.
_TINY = 1e-8
_LOWEST_LOGIT = -50.0


class Choices(NamedTuple):
    """What some queries chose. An item may stand for several, when the items are a sample."""

    exposure: np.ndarray  # (queries, k): the number of items that each stands for, or 0 for padding
    chosen: np.ndarray  # (queries, k): how many of those were chosen
    # (queries,): the choices of an outside option, whose logit is 0. Without one, logits have no fixed level.
    outside: np.ndarray | None

    @property
    def totals(self) -> np.ndarray:
        return self.chosen.sum(axis=1) + (0 if self.outside is None else self.outside)

    def take(self, queries: np.ndarray) -> Choices:
        outside = None if self.outside is None else self.outside[queries]
        return Choices(self.exposure[queries], self.chosen[queries], outside)


class Network(NamedTuple):
    """The logit of inputs x is relu(x @ hidden + hidden_bias) @ output + x @ linear + bias."""

    hidden: np.ndarray  # (inputs, units)
    hidden_bias: np.ndarray  # (units,)
    output: np.ndarray  # (units,)
    linear: np.ndarray  # (inputs,)
    bias: np.ndarray  # (1,)

    @classmethod
    def of_linear(cls, linear: np.ndarray) -> Network:
        """Return the network whose logit is x @ linear."""
        return cls(
            hidden=np.zeros((len(linear), _HIDDEN_UNITS), np.float32),
            hidden_bias=np.zeros(_HIDDEN_UNITS, np.float32),
            output=np.zeros(_HIDDEN_UNITS, np.float32),
            linear=linear.astype(np.float32),
            bias=np.zeros(1, np.float32),
        )

    def _forward(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the activations and the logits of (rows, inputs)."""
        active = inputs @ self.hidden
        active += self.hidden_bias
        np.maximum(active, 0, out=active)
        return active, active @ self.output + inputs @ self.linear + self.bias

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        """Return the logits of (rows, inputs)."""
        return self._forward(inputs)[1]

    def gradient(self, inputs: np.ndarray, choices: Choices, weights: np.ndarray) -> Network:
        """Return the gradient of the choices' negative log likelihood, with a weight for each query.

        inputs: (queries, k, inputs).
        """
        rows = inputs.reshape(-1, inputs.shape[2])
        active, logits = self._forward(rows)
        logits = logits.reshape(choices.chosen.shape)
        level = logits.max(axis=1, keepdims=True, where=choices.exposure > 0, initial=_LOWEST_LOGIT)
        odds = choices.exposure * np.exp(np.clip(logits - level, _LOWEST_LOGIT, 0))
        total = odds.sum(axis=1, keepdims=True) + (0 if choices.outside is None else np.exp(-level))
        errors = (weights[:, None] * (odds / total * choices.totals[:, None] - choices.chosen)).ravel()
        of_output = errors @ active
        gates = np.greater(active, 0, out=active)  # in place, since a new array would push the inputs out of the cache
        of_hidden_bias = errors @ gates
        gates *= errors[:, None]
        return Network(
            hidden=(rows.T @ gates) * self.output,
            hidden_bias=of_hidden_bias * self.output,
            output=of_output,
            linear=errors @ rows,
            bias=np.zeros(1, np.float32) if choices.outside is None else errors.sum(keepdims=True),
        )

    def contents(self) -> Contents:
        return self._asdict()

    @classmethod
    def read(cls, record: Record, inputs: int) -> Network:
        shapes = cls.of_linear(np.zeros(inputs))._asdict()
        return cls(**{name: record.array(name, np.float32, part.shape) for name, part in shapes.items()})


def train(inputs: np.ndarray, choices: Choices, prior: Network, rng: np.random.Generator) -> Network:
    """Fit a network by Adam, under a normal prior whose mean is `prior`. Every query must have chosen something.

    inputs: (queries, k, inputs), standardised.
    """
    queries, _, width = inputs.shape
    # Lists are judged user by user, so a query with many choices counts for less than their number.
    weights = np.maximum(choices.totals, 1) ** -0.5
    evidence = float(weights @ choices.totals)
    weights *= queries / evidence / _BATCH
    penalty = (_PRIOR_CHOICES / evidence) ** _PRIOR_POWER
    penalties = (penalty, 0, penalty, penalty, 0)  # the biases are free

    network = Network(*(part.copy() for part in prior))
    network.hidden[:] = rng.normal(0, width**-0.5, network.hidden.shape)
    means = [np.zeros_like(part) for part in network]
    squares = [np.zeros_like(part) for part in network]
    steps = int(np.clip(_EPOCHS * queries / _BATCH, _LEAST_STEPS, _MOST_STEPS))
    for step in range(1, steps + 1):
        batch = rng.integers(queries, size=_BATCH)
        gradients = network.gradient(inputs.take(batch, axis=0), choices.take(batch), weights[batch])
        rate = _LEARNING_RATE * min(1, step / _WARM_UP_STEPS) * (1 - step / (steps + 1))
        for part, centre, strength, gradient, mean, square in zip(
            network, prior, penalties, gradients, means, squares, strict=True
        ):
            gradient += strength * (part - centre)
            mean += (1 - _GRADIENT_MEMORY) * (gradient - mean)
            square += (1 - _SQUARE_MEMORY) * (gradient**2 - square)
            spread = np.sqrt(square / (1 - _SQUARE_MEMORY**step)) + _TINY
            part -= rate / (1 - _GRADIENT_MEMORY**step) * mean / spread
            part[np.abs(part) < _TINY] = 0
    return network
