"""Bayesian personalised ranking: steps that raise a query's score for what it chose above that for something else.

For `BPR` a query is a user, and the choices are items. For `PITF` a query is a user and an item, whose vectors are
laid end to end, and the choices are tags.
"""

from typing import Any, NamedTuple

from recsys.kernels.jit import LANES, Array, f32, inline, kernel
from recsys.kernels.simd import load, prefetch, store, total, zero
from recsys.kernels.special import below, log, sigmoid

_LEAST_PROBABILITY = 1e-7  # keeps the loss finite
_STEPS_AHEAD = 2  # between a prefetch and its use


class PairwiseFactors(NamedTuple):
    """A score is the dot product of a query's vectors, end to end, with a choice's vector; plus the choice's bias."""

    members: Array  # (entities, width) the vectors that queries are made of
    choices: Array  # (choices, members of a query × width)
    biases: Array  # (choices,), or empty for none


class PairwiseStep(NamedTuple):
    """The settings of some steps."""

    negatives: int  # drawn for each chosen one
    rate: float
    reg: float
    key: int
    moves_choices: bool  # if false, only the queries' vectors are written to


@inline
def _score(query: Array, choice: int, choices: Array) -> float:
    products = zero()
    for c in range(0, choices.shape[1], LANES):
        products += load(query, (0, c)) * load(choices, (choice, c))
    return total(products)


@inline
def _step_apart(positive: int, negative: int, size: float, decay: float, moves_choices: bool, query: Array,
                choices: Array) -> None:  # fmt: skip
    """Raise the query's score for one choice above that for another, and multiply the three vectors by `decay`."""
    for c in range(0, choices.shape[1], LANES):
        own = load(query, (0, c))
        better = load(choices, (positive, c))
        worse = load(choices, (negative, c))
        store(query, (0, c), decay * own + size * (better - worse))
        if moves_choices:
            store(choices, (positive, c), decay * better + size * own)
            store(choices, (negative, c), decay * worse - size * own)


@kernel
def bpr_steps(order: Array, queries: Array, chosen: Any, candidates: Array, step: PairwiseStep,
              factors: PairwiseFactors, query: Array, is_chosen: Array) -> float:  # fmt: skip
    """Step each choice of each query in `order` above some that the query lacks, and return the summed loss.

    queries: (queries, members of a query), as rows of `factors.members`.
    chosen: CSR of each query's choices, whose values weigh their steps.
    candidates: the choices from which negatives are drawn uniformly; one may be repeated.
    query: (1, members of a query × width) scratch.
    is_chosen: (choices,) scratch, all False.
    """
    indptr, choice, strength = chosen
    members, choices, biases = factors
    width = members.shape[1]
    rate = f32(step.rate)
    decay = f32(1 - step.rate * step.reg)
    loss = 0.0
    draws = 0
    for r in order:
        for m in range(queries.shape[1]):
            for c in range(0, width, LANES):
                store(query, (0, m * width + c), load(members, (queries[r, m], c)))
        for p in range(indptr[r], indptr[r + 1]):
            is_chosen[choice[p]] = True

        for _ in range(step.negatives):
            for p in range(indptr[r], indptr[r + 1]):
                draws += 1
                positive = choice[p]
                negative = candidates[below(step.key, draws, len(candidates))]
                coming_positive = choice[min(p + _STEPS_AHEAD, len(choice) - 1)]
                coming_negative = candidates[below(step.key, draws + _STEPS_AHEAD, len(candidates))]
                for c in range(0, choices.shape[1], LANES):
                    prefetch(choices, (coming_positive, c))
                    prefetch(choices, (coming_negative, c))
                if is_chosen[negative]:
                    continue
                shortfall = _score(query, negative, choices) - _score(query, positive, choices)
                if len(biases):
                    shortfall += biases[negative] - biases[positive]
                wrong = sigmoid(shortfall)
                loss -= log(max(f32(1) - wrong, f32(_LEAST_PROBABILITY)))
                size = rate * strength[p] * wrong
                _step_apart(positive, negative, size, decay, step.moves_choices, query, choices)
                if len(biases) and step.moves_choices:
                    biases[positive] = decay * biases[positive] + size
                    biases[negative] = decay * biases[negative] - size

        for p in range(indptr[r], indptr[r + 1]):
            is_chosen[choice[p]] = False
        for m in range(queries.shape[1]):
            for c in range(0, width, LANES):
                store(members, (queries[r, m], c), load(query, (0, m * width + c)))
    return loss
