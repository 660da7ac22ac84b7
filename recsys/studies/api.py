"""The four studies. Each returns a `Study`, and writes its files if it is given a folder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from recsys.data.dataset import Dataset
from recsys.data.inputs import training_rows
from recsys.evaluation.defaults import TEST_SHARE, usual_split
from recsys.evaluation.specs import ModelSpec, model_spec, model_specs, suited_specs
from recsys.files import StrPath
from recsys.studies.designs.base import OneSplit
from recsys.studies.designs.cold_start import ColdStart
from recsys.studies.designs.sparsity import Sparsity, densest_block
from recsys.studies.results import Study
from recsys.studies.runner import RunOptions, run_study
from recsys.studies.variants import ablated, under_each_solver, with_and_without_features

USUAL_MODELS = ("baseline", "user-knn", "mf", "fm")
SPARSITY_MODELS = (*USUAL_MODELS, "user-knn-textbook")  # which shows what sparse data does to an undamped model


def _given_or_usual(models: Any, data: Dataset, usual: Sequence[str] = USUAL_MODELS) -> list[ModelSpec]:
    return suited_specs(usual, data) if models is None else model_specs(models)


def sparsity(
    data: Any,
    models: Any = None,
    *,
    densities: Sequence[float | str] | None = None,
    user_counts: Sequence[int] | None = None,
    item_counts: Sequence[int] | None = None,
    block: Sequence[int] | None = None,
    test_size: float = TEST_SHARE,
    repeats: int = 3,
    seed: int = 0,
    tune: int = 0,
    out: StrPath | None = None,
    jobs: int | None = None,
    client: Any = None,
) -> Study:
    """Measure error against density, and against the number of users and items.

    The training sets are nested, and the test rows are the same throughout. A model that uses features also runs
    on the ids alone, as `NAME-ids`.

    Args:
        data: Ratings or clicks with users and items: a Dataset, a table or a file.
        models: As for `recsys.compare`; by default "baseline", "user-knn", "mf", "fm" and "user-knn-textbook".
        densities: Training pairs ÷ (users × items), such as 0.01 or "1%"; by default six, up to the highest possible.
        user_counts, item_counts: Smaller numbers of users and of items to try, each at every density.
        block: Study only this many of the most active (users, items).
        test_size: The test rows' share.
        repeats: How often to run each model under each condition, on new training sets and with a new seed.
        seed: Fixes the test rows and the training sets.
        tune: Trials of tuning for every model in every cell, on rows cut from the cell's training rows.
        out: A folder for the tables, the figures and the report. A study that was begun there is resumed.
        jobs: Worker processes; by default one for each core.
        client: A Dask client, whose workers then run the cells.

    Returns:
        The study, whose conditions are `density`, `users` and `items`.

    Example:
        >>> data = recsys.synthetic(50, 40, 800)
        >>> study = recsys.studies.sparsity(data, ["baseline"], densities=["10%", "30%"], repeats=1, jobs=1)
        >>> study.results["train_rows"].tolist()
        [200, 600]

    References:
        Lee, Sun and Lebanon 2012, "A comparative study of collaborative filtering algorithms".
    """
    options = RunOptions(repeats=repeats, seed=seed, tune=tune, out=out, jobs=jobs, client=client)
    data = training_rows(data)
    if block is not None:
        data = densest_block(data, block)
    design = Sparsity(
        data, densities=densities, user_counts=user_counts, item_counts=item_counts, test_size=test_size, seed=seed
    )
    specs = with_and_without_features(_given_or_usual(models, data, SPARSITY_MODELS), data, undeclared=False)
    settings = {"test_size": test_size, "fewest_users_and_items": design.core_size}
    return run_study("sparsity", data, design, specs, settings, options)


def cold_start(
    data: Any,
    models: Any = None,
    *,
    new: Sequence[str] = ("users", "items", "both"),
    known: Sequence[int] = (0, 1, 2, 5, 10, 20),
    cohort: float = 0.2,
    repeats: int = 3,
    seed: int = 0,
    tune: int = 0,
    out: StrPath | None = None,
    jobs: int | None = None,
    client: Any = None,
) -> Study:
    """Measure error for new users and items against the number of their ratings that the model knows.

    The cohort and its test rows are the same throughout. A model that may use features also runs on the ids alone,
    as `NAME-ids`.

    Args:
        data, models: As for `sparsity`, but the default models leave out "user-knn-textbook".
        new: Which are new: any of "users", "items" and "both".
        known: The numbers of each new user's or item's ratings to train on.
        cohort: The new ones, as a share of the users or items that have enough ratings.
        repeats, seed, tune, out, jobs, client: As for `sparsity`.

    Returns:
        The study, whose conditions are `new` and `known`.

    Example:
        >>> data = recsys.synthetic(50, 40, 800)
        >>> study = recsys.studies.cold_start(data, ["baseline"], new=["users"], known=[0, 5], repeats=1, jobs=1)
        >>> study.results["cold_share"].tolist()
        [1.0, 0.0]
    """
    options = RunOptions(repeats=repeats, seed=seed, tune=tune, out=out, jobs=jobs, client=client)
    data = training_rows(data)
    design = ColdStart(data, new=new, known=known, cohort=cohort, seed=seed)
    specs = with_and_without_features(_given_or_usual(models, data), data, undeclared=True)
    settings = {"cohort": cohort, "most_known": design.most_known}
    return run_study("cold-start", data, design, specs, settings, options)


def solvers(
    data: Any,
    model: Any = "fm",
    *,
    by: str | None = None,
    repeats: int = 1,
    seed: int = 0,
    out: StrPath | None = None,
    jobs: int | None = None,
    client: Any = None,
) -> Study:
    """Measure one model's test error after each epoch of SGD, ALS and MCMC.

    Each solver gets only the settings that it uses. Penalties are chosen first, without the test rows.

    Args:
        data: Ratings or clicks: a Dataset, a table or a file.
        model: MF or FM, as a model or by a name such as "mf:rank=8".
        by: How to split, as for `recsys.compare`.
        repeats, seed, out, jobs, client: As for `sparsity`.

    Returns:
        The study, whose `results` have a row for each solver and epoch.

    Example:
        >>> study = recsys.studies.solvers(recsys.synthetic(50, 40, 800), "mf:rank=2:epochs=3:reg=1", jobs=1)
        >>> study.models, len(study.results)
        (['sgd', 'als', 'mcmc'], 9)
    """
    options = RunOptions(repeats=repeats, seed=seed, tune=0, out=out, jobs=jobs, client=client)
    data = training_rows(data)
    specs = under_each_solver(model_spec(model))
    split = usual_split(data, by, seed)
    return run_study("solvers", data, OneSplit(split), specs, {"split": split.description}, options)


def ablation(
    data: Any,
    model: Any = "fm",
    *,
    by: str | None = None,
    repeats: int = 3,
    seed: int = 0,
    tune: int = 0,
    out: StrPath | None = None,
    jobs: int | None = None,
    client: Any = None,
) -> Study:
    """Measure what each feature column, and FM's history, adds: alone to the ids, and last to all the rest.

    Args:
        data: Ratings or clicks with features: a Dataset, a table or a file.
        model: One model, or a name such as "fm:rank=8".
        by: How to split, as for `recsys.compare`.
        repeats, seed, tune, out, jobs, client: As for `sparsity`.

    Returns:
        The study. Its `differences` from the models "all" and "ids" are the effects.

    Example:
        >>> data = recsys.synthetic(50, 40, 800).without("age", "group", "genres", "year", "timestamp")
        >>> recsys.studies.ablation(data, "fm:epochs=5:history=false", repeats=1, jobs=1).models
        ['all', 'without device', 'ids', 'ids and device']
    """
    options = RunOptions(repeats=repeats, seed=seed, tune=tune, out=out, jobs=jobs, client=client)
    data = training_rows(data)
    specs = ablated(model_spec(model), data)
    split = usual_split(data, by, seed)
    return run_study("ablation", data, OneSplit(split), specs, {"split": split.description}, options)


STUDIES: dict[str, Callable[..., Study]] = {
    "sparsity": sparsity,
    "cold-start": cold_start,
    "solvers": solvers,
    "ablation": ablation,
}
