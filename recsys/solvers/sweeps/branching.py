"""Starting a Gibbs chain where another one stands, which spares it a burn-in of its own."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace

from recsys.solvers.plan import Plan
from recsys.solvers.rng import key
from recsys.solvers.sweeps.chain import ArrangedRows, Sweeps


def branch_without_sessions(chain: Sweeps, rows: ArrangedRows, plan: Plan) -> Sweeps:
    """Return a chain with a copy of this one's parameters and priors, its own random numbers, and no session biases."""
    assert chain.rng is not None
    branch = rows.chain(replace(plan, seed=key(chain.rng)), None, sessions=False)
    branch.epochs = chain.epochs
    branch.link = chain.link
    branch.w0 = chain.w0
    branch.w[:] = chain.w
    branch.V[:] = chain.V
    # The histories never change, and are as large as the rows or lie on a cluster, so the copies share them.
    shared = {id(history.columns): history.columns for history in chain.overview.histories if history}
    branch.block_priors = deepcopy(chain.block_priors, shared)
    branch.field_prior = deepcopy(chain.field_prior)
    branch.effects.pairs = deepcopy(chain.effects.pairs)
    branch.effects.user_scales = deepcopy(chain.effects.user_scales)
    return branch
