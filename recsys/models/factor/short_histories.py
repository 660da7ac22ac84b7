"""Users and items with few rows, which may be obscure or may only just have arrived.

Training takes a short history for obscurity, and predicts a new film with three ratings as it would a niche one.
So after training each such entity is solved for again as `fold_in` would, under the prior of a new entity, and is
moved towards that solution by the chance that a later row is about a new one. Its partners are the evidence: an
obscure film is rated by the few who rate many obscure films, and a new one by anybody.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from recsys.encoding.rows import Layout, Rows
from recsys.kernels.jit import Array
from recsys.solvers.folding.new_entities import ColdSolver
from recsys.solvers.plan import Plan
from recsys.solvers.source import Source, total
from recsys.solvers.state.parameters import Parameters
from recsys.solvers.state.table import ParameterTable

# A history is short below this many rows, or below this share of a typical row's entity's, whichever is less.
_FEW_ROWS = 20
_FEW_SHARE = 1 / 3
_PRIOR_LOG_ODDS = 2.0  # of being new; they are positive since a new entity has more rows to come
_SHRINKAGE = 10  # rows, which pull a partner's share of short entities towards that of all rows
_LEAST_CHANCE = 0.15  # below which an entity is not worth solving for again
_ROUNDS = 1  # of drawing latent targets, which is enough since they start from the trained scores


def _slot_weights(layout: Layout, rows: Rows) -> Array:
    """Return the weight of each user's and each item's rows."""
    slots, _ = layout.slots(rows)
    return np.bincount(slots.ravel(), np.repeat(rows.weights, 2), layout.starts[-2])


def _rows_of(block: int, is_wanted: Array, rows: Rows) -> Rows:
    return rows.take(np.flatnonzero(is_wanted[rows.index[:, block]]))


def _is_short(weights: Array) -> Array:
    typical = np.average(weights, weights=weights)
    return weights < min(_FEW_ROWS, _FEW_SHARE * typical)


def _chance_of_being_new(rows: Rows, block: int, entities: int, partner_weights: Array) -> Array:
    """Return the chance for each entity of the block, given all the rows of the short ones.

    A partner whose other rows are twice as often with short entities as is usual doubles the odds of obscurity.
    """
    entity = rows.index[:, block]
    partner = rows.index[:, 1 - block]
    weight = rows.weights
    usual_share = weight.sum() / partner_weights.sum()
    with_short = np.bincount(partner, weight)[partner] - weight
    with_any = partner_weights[partner] - weight
    share = (with_short + _SHRINKAGE * usual_share) / (with_any + _SHRINKAGE)
    log_odds = _PRIOR_LOG_ODDS - np.bincount(entity, weight * np.log(share / usual_share), entities)
    return (1 + np.tanh(log_odds / 2)) / 2


@dataclass(frozen=True)
class ShortHistories:
    """The entities of one block that may be new, and their rows."""

    block: int
    chance: Array  # of each of the block's entities; 0 for those that stay as they are
    rows: Rows

    def revise(self, parameters: Parameters, plan: Plan) -> None:
        """Move these entities, in the parameters' own table."""
        if not len(self.rows):
            return
        first_slot = parameters.blocks[self.block].trained.start
        solver = ColdSolver(
            block=self.block,
            features=plan.layout.blocks[self.block].features,
            rng=np.random.default_rng([plan.seed, self.block]) if plan.solver == "mcmc" else None,
            threads=plan.threads,
            most_rounds=_ROUNDS,
        )

        def move(entities: Array, as_new: ParameterTable) -> None:
            trained = parameters.table.take(first_slot + entities)
            chance = self.chance[entities]
            w = trained.w + chance * (as_new.w - trained.w)
            V = trained.V + chance[:, None] * (as_new.V - trained.V)
            parameters.table.put(first_slot + entities, ParameterTable(w, V))

        solver.solve(parameters, self.rows, move)


def find_short_histories(source: Source, plan: Plan) -> list[ShortHistories]:
    """Return the users, and then the items, that may be new."""
    layout = plan.layout
    weights = np.split(total(source, partial(_slot_weights, layout), plan.threads), [layout.starts[1]])
    found = []
    for block, own_weights in enumerate(weights):
        is_short = _is_short(own_weights)
        rows = Rows.join(list(source.map(partial(_rows_of, block, is_short), plan.threads)))
        chance = _chance_of_being_new(rows, block, len(own_weights), partner_weights=weights[1 - block])
        may_be_new = is_short & (chance >= _LEAST_CHANCE)
        chance = np.where(may_be_new, chance, 0).astype(np.float32)
        chance[own_weights == 0] = 1
        found.append(ShortHistories(block, chance, _rows_of(block, may_be_new, rows)))
    return found
