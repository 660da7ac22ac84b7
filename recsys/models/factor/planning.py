"""From a factor model's settings to a solver's plan: the automatic choices, and the checks of size."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from recsys.data.schema import ROLES
from recsys.encoding.rows import Layout
from recsys.errors import InputError, unknown
from recsys.limits import MAX_DRAWS, MAX_FEATURES, require_memory
from recsys.models.factor.problem import Problem
from recsys.solvers import convergence
from recsys.solvers.penalties import BIASES, CONTEXT, FACTORS, HISTORY, Penalties
from recsys.solvers.plan import Adaptation, Band, LearningRates, Plan
from recsys.solvers.sgd.schedule import shard_count
from recsys.solvers.state.terms import FactorTerms
from recsys.solvers.sweeps.draws import bytes_per_slot
from recsys.solvers.sweeps.pace import default_sweeps

MOST_EPOCHS = 100  # when stopping early
DRAW_BUDGET = 40e6  # bytes for the draws of all the chains, unless the fewest need more
FEWEST_DRAWS = 16
MOST_DRAWS = 200  # of each chain

_AROUND_PRIOR_MEANS = 1.4  # multiplies the starting penalty where side features or history explain part of a vector
_SWEEP_COPIES = 5  # of the parameters, that ALS and MCMC hold for priors and results
_SCALARS_PER_SLOT = 6  # beside its vector: the bias, and a solver's own state
_WORKING_SCALARS = {"sgd": 8, "als": 40, "mcmc": 40}  # for each feature, of counts, penalties and their temporaries
_STARTING_COPIES = 2  # of an FM's vectors, while SGD draws them


class Start(NamedTuple):
    """Where the penalties start to be learned."""

    factors: float
    biases: float | None = None  # None for the default
    per_entity: bool = False  # whether they are for ratings, and scale with a typical entity's rows; see `_start`
    extra_rows: float = 0.0  # are added to those, which raises the penalty on the factors of sparse data


@dataclass(frozen=True, kw_only=True)
class OptimiserDefaults:
    """What SGD or ALS does about the settings that the caller leaves open."""

    epochs: int  # when not stopping early
    reg: float  # when not learning it
    reg_bias: float
    bands: dict[str, Band]  # of the penalties that are learned
    start: Start
    rates: LearningRates = LearningRates()  # noqa: RUF009
    accelerated_rate: float | None = None  # of the pairs
    patience: int = 3


def are_ratings(problem: Problem) -> bool:
    """Return whether the rows are ratings by users of items."""
    layout = problem.layout
    has_ids = bool(layout.blocks) or all(role in layout.groups for role in ROLES)
    return has_ids and not problem.is_binary


def _start(start: Start, problem: Problem, plan: Plan) -> tuple[float, float | None]:
    """Return the starting penalties on the factors and the biases, in the solver's own units.

    Factors stop fitting noise at a penalty near the noise's largest singular value, which grows as the root of an
    entity's rows. The best penalty on a bias does not grow. SGD divides both among the entity's rows.
    """
    if not start.per_entity:
        return start.factors, start.biases
    layout = problem.layout
    users, items = map(len, layout.blocks) if layout.blocks else (layout.groups[role] for role in ROLES)
    typical_rows = problem.rows / max(users * items, 1) ** 0.5
    share = 1 / typical_rows if plan.solver == "sgd" else 1.0
    has_prior_means = plan.history or any(block.groups for block in layout.blocks)
    growth = (typical_rows + start.extra_rows) ** 0.5
    factors = start.factors * growth * (_AROUND_PRIOR_MEANS if has_prior_means else 1.0)
    return share * factors, start.biases and share * start.biases


def _group_multiples(layout: Layout, given: Mapping[str, float]) -> dict[str, float]:
    of_blocks = [name for block in layout.blocks for name in (block.name, *block.groups)]
    groups = [*layout.groups, *of_blocks, HISTORY]
    for name in given:
        if name not in groups:
            raise unknown("group in reg_groups", name, groups)
    return {name: float(multiple) for name, multiple in given.items()}


def with_penalties(
    plan: Plan,
    defaults: OptimiserDefaults,
    *,
    reg: float | None,
    reg_bias: float | None,
    reg_intercept: float,
    reg_groups: Mapping[str, float],
) -> Plan:
    """Return the plan with the penalties that are given, and the defaults of the others."""
    on_factors = defaults.reg if reg is None else reg
    on_biases = on_factors * defaults.reg_bias / defaults.reg if reg_bias is None else reg_bias
    penalties = Penalties(
        factors=float(on_factors),
        biases=float(on_biases),
        intercept=float(reg_intercept),
        groups=_group_multiples(plan.layout, reg_groups),
    )
    return replace(plan, penalties=penalties)


def with_adaptation(plan: Plan, defaults: OptimiserDefaults, problem: Problem, *, learns_biases: bool) -> Plan:
    """Return the plan of a fit that learns its penalties."""
    assert plan.penalties is not None
    factors, biases = _start(defaults.start, problem, plan)
    start = replace(plan.penalties, factors=factors)
    if biases and learns_biases:
        start = replace(start, biases=biases)
    # No one penalty can hold down many useless columns of ratings and leave the ids free.
    others = [name for name in plan.layout.groups if name not in ROLES and name not in start.groups]
    context = others if are_ratings(problem) else []
    applies = {FACTORS: plan.terms.width or plan.terms.extra_slots, BIASES: learns_biases, CONTEXT: context}
    bands = {name: band for name, band in defaults.bands.items() if applies[name]}
    return replace(plan, adaptation=Adaptation(start=start, bands=bands, context=context) if bands else None)


def accelerated(plan: Plan, defaults: OptimiserDefaults, problem: Problem) -> Plan:
    """Return the plan with all that lets it learn in fewer epochs. It then needs the right penalties all the more."""
    rates = plan.rates._replace(pairs=defaults.accelerated_rate or plan.rates.pairs)
    first_reg, _ = _start(defaults.start, problem, plan)
    return replace(plan, is_accelerated=True, rates=rates, first_reg=first_reg, starts_small=not problem.is_binary)


def with_schedule(
    plan: Plan,
    defaults: OptimiserDefaults,
    *,
    epochs: int | None,
    early_stopping: bool | None,
    learning_rate: float | None,
) -> Plan:
    """Return the plan with its epochs and its early stopping, and with any learning rate that is given."""
    stops_early = epochs is None if early_stopping is None else early_stopping
    rates = plan.rates
    if learning_rate and rates.pairs:
        multiple = learning_rate / defaults.rates.pairs
        rates = LearningRates(biases=multiple * defaults.rates.biases, pairs=multiple * defaults.rates.pairs)
    return replace(
        plan,
        epochs=int(epochs or defaults.epochs),
        patience=defaults.patience if stops_early else None,
        most_epochs=int(epochs or MOST_EPOCHS),
        rates=rates,
    )


def check_chain(*, epochs: int | None, burn_in: int | None, draws: int | None, chains: int = 1) -> None:
    """Refuse settings of MCMC that would leave a chain with no draw."""
    if burn_in and epochs and burn_in >= epochs:
        raise InputError(f"burn_in ({burn_in}) must be less than epochs ({epochs})")
    if draws and draws < chains:
        raise InputError(f"draws ({draws}) counts those of all the chains, so it must be at least chains ({chains})")


def _affordable_draws(plan: Plan, chains: int) -> int:
    """Return how many draws the chains keep by default, all together."""
    width = plan.terms.width
    prior_lines = sum(width + sum(block.groups.values()) for block in plan.layout.blocks)
    bytes_per_draw = plan.layout.starts[-1] * bytes_per_slot(width) + 4 * prior_lines * (width + 1) + 1
    fewest = max(FEWEST_DRAWS, chains * convergence.FEWEST_DRAWS)
    most = min(chains * MOST_DRAWS, MAX_DRAWS)
    return min(max(int(DRAW_BUDGET // bytes_per_draw), fewest), most)


def with_chain(
    plan: Plan, *, rows: int, epochs: int | None, burn_in: int | None, draws: int | None, chains: int = 1
) -> Plan:
    """Return the plan with the number and the length of its Gibbs chains, any fixed burn-in and the draws to keep."""
    discarded = int(burn_in or 0)
    wanted = draws or _affordable_draws(plan, chains)
    sweeps = int(epochs or default_sweeps(plan.layout, rows, wanted // chains) + discarded)
    return replace(
        plan,
        epochs=sweeps,
        burn_in=None if burn_in is None else discarded,
        draws=int(min(wanted, chains * (sweeps - discarded))),
        chains=int(chains),
    )


def require_few_enough_features(layout: Layout) -> None:
    if layout.starts[-1] > MAX_FEATURES:
        raise InputError(f"{layout.starts[-1]:,} features exceed the limit of {MAX_FEATURES:,}; set hash_size lower")


def require_room(plan: Plan, problem: Problem, model: str, further_remedies: str) -> None:
    """Refuse a fit that would not fit in memory, before anything is allocated."""
    features, terms = plan.layout.starts[-1], plan.terms
    if plan.solver == "sgd":
        copies = 1 + shard_count(problem.rows, plan.threads)
    else:
        copies = plan.chains * (1 + _SWEEP_COPIES) + plan.draws // 2  # draws are kept in half precision
    if problem.encoder.options.times:
        copies *= 2
    numbers = copies * (features * (terms.width + _SCALARS_PER_SLOT) + terms.extra_slots * _SCALARS_PER_SLOT)
    numbers += features * _WORKING_SCALARS[plan.solver]
    if plan.solver == "sgd" and isinstance(terms, FactorTerms):
        numbers += _STARTING_COPIES * features * terms.width
    if plan.solver != "sgd" and plan.layout.groups and problem.in_memory:
        numbers += problem.rows * terms.width  # each row's sum of its own features' vectors
    remedies = f"lower rank, raise min_count or set a smaller hash_size, {further_remedies}"
    require_memory(4 * numbers, f"training {model} on {features:,} features", remedies)
