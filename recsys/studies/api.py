"""The four studies. Each returns a `Study`, and writes its files if it is given a folder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from recsys.data.dataset import Dataset
from recsys.data.inputs import training_rows
from recsys.data.schema import Task
from recsys.errors import InputError
from recsys.evaluation.defaults import DEFAULTS, TEST_SHARE, is_timed_log, list_length_for, usual_split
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
USUAL_LIST_MODELS = ("popular", "ease", "ials", "recommender")


def _built(specs: list[ModelSpec]) -> list[Any]:
    """Return the models that can be made. One that cannot fails in its own cells, so that the others go on."""
    models = []
    for spec in specs:
        with suppress(Exception):
            models.append(spec.build())
    return models


def _settled(
    data: Dataset, models: Any, metric: str | None, top: int | None, usual: Sequence[str]
) -> tuple[list[ModelSpec], int | None]:
    """Return the given models or else the usual ones, and the length of their lists if it is those that are judged."""
    if data.schema.task is Task.TAGS and not data.is_labelled:
        raise InputError("a study measures ratings, clicks or events, but the data has only tags; use compare")
    specs = [] if models is None else model_specs(models)
    top = list_length_for(data, top, [metric], _built(specs))
    return specs or suited_specs(usual if top is None else USUAL_LIST_MODELS, data), top


def _way(by: str) -> dict[str, str]:
    """Return the setting that records a way to split. A random one has none."""
    return {} if by in ("random", "pair") else {"by": by}


def sparsity(
    data: Any,
    models: Any = None,
    *,
    densities: Sequence[float | str] | None = None,
    user_counts: Sequence[int] | None = None,
    item_counts: Sequence[int] | None = None,
    grid: bool = False,
    block: Sequence[int] | None = None,
    by: str | None = None,
    metric: str | None = None,
    top: int | None = None,
    order: str = "best",
    test_size: float = TEST_SHARE,
    repeats: int = 3,
    seed: int = 0,
    tune: int = 0,
    out: StrPath | None = None,
    jobs: int | None = None,
    client: Any = None,
) -> Study:
    """Measure error, or the quality of lists, against density, and against the number of users and items.

    The training sets are nested, and the test rows are the same throughout. A model that uses features also runs
    on the ids alone, as `NAME-ids`.

    Args:
        data: Ratings, clicks or events with users and items: a Dataset, a table or a file.
        models: As for `recsys.compare`; by default "baseline", "user-knn", "mf", "fm" and "user-knn-textbook",
            or for lists "popular", "ease", "ials" and "recommender".
        densities: Training pairs ÷ (users × items), such as 0.01 or "1%"; by default six, up to the highest possible.
        user_counts, item_counts: Smaller numbers of users and of items to try, each at every density.
        grid: Try every number of users with every number of items, for maps, instead of varying one at a time.
        block: Study only this many of the most active (users, items).
        by: How the test rows are chosen: "random", "time" or "last", as in `Dataset.split`. By default it is by
            time for a log of events that has times, and otherwise at random.
        metric: The main measure, such as "rmse", "auc" or "ndcg"; by default MAE, log loss or NDCG. The others of its
            kind are measured too.
        top: Judge lists of this length. It is 10 for a measure of lists, a log of events or a model that only ranks.
        order: For our rating models' lists, "best" or "prediction", as in `recommend`. Other people's go by prediction.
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
    data = training_rows(data)
    specs, top = _settled(data, models, metric, top, SPARSITY_MODELS)
    options = RunOptions(
        repeats=repeats, seed=seed, tune=tune, metric=metric, top=top, order=order, out=out, jobs=jobs, client=client
    )
    if block is not None:
        data = densest_block(data, block)
    if by is None:
        by = "time" if data.schema.task is Task.EVENTS and is_timed_log(data) else "random"
    design = Sparsity(
        data,
        densities=densities,
        user_counts=user_counts,
        item_counts=item_counts,
        grid=grid,
        by=by,
        by_lists=top is not None,
        test_size=test_size,
        seed=seed,
    )
    specs = with_and_without_features(specs, data, separates_time=False)
    settings = {"test_size": test_size, "fewest_users_and_items": design.core_size, **_way(by)}
    return run_study("sparsity", data, design, specs, settings, options)


def cold_start(
    data: Any,
    models: Any = None,
    *,
    new: Sequence[str] = ("users", "items", "both"),
    known: Sequence[int] = (0, 1, 2, 5, 10, 20),
    cohort: float = 0.2,
    by: str = "random",
    metric: str | None = None,
    top: int | None = None,
    order: str = "best",
    repeats: int = 3,
    seed: int = 0,
    tune: int = 0,
    out: StrPath | None = None,
    jobs: int | None = None,
    client: Any = None,
) -> Study:
    """Measure accuracy for new users and items against the number of their ratings that the model knows.

    Each repeat has its own cohort, whose test rows are the same throughout. A model that uses features also runs on
    the ids alone, as `NAME-ids`, and with all but the time, as `NAME-no-time`. Lists for new items rank those alone.

    Args:
        data, models: As for `sparsity`, but the default models leave out "user-knn-textbook".
        new: Which are new: any of "users", "items" and "both".
        known: The numbers of each new user's or item's ratings to train on.
        cohort: The new ones, as a share of the users or items that have enough ratings.
        by: "random", or "time": the cohort is then the latest to arrive, its earliest ratings are the known ones, and
            all other training rows are from before it.
        metric, top, order, repeats, seed, tune, out, jobs, client: As for `sparsity`.

    Returns:
        The study, whose conditions are `new` and `known`.

    Example:
        >>> data = recsys.synthetic(50, 40, 800)
        >>> study = recsys.studies.cold_start(data, ["baseline"], new=["users"], known=[0, 5], repeats=1, jobs=1)
        >>> study.results["cold_share"].tolist()
        [1.0, 0.0]
    """
    data = training_rows(data)
    specs, top = _settled(data, models, metric, top, USUAL_MODELS)
    options = RunOptions(
        repeats=repeats, seed=seed, tune=tune, metric=metric, top=top, order=order, out=out, jobs=jobs, client=client
    )
    design = ColdStart(data, new=new, known=known, cohort=cohort, by=by, seed=seed)
    specs = with_and_without_features(specs, data, separates_time=True)
    settings = {"cohort": cohort, "most_known": design.most_known, **_way(by)}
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
    model: Any = None,
    *,
    by: str | None = None,
    metric: str | None = None,
    top: int | None = None,
    order: str = "best",
    repeats: int = 3,
    seed: int = 0,
    tune: int = 0,
    out: StrPath | None = None,
    jobs: int | None = None,
    client: Any = None,
) -> Study:
    """Measure what each feature column, and FM's history, adds: alone to the ids, and last to all the rest.

    Args:
        data: Ratings, clicks or events with features: a Dataset, a table or a file.
        model: One model, or a name such as "fm:rank=8"; by default "fm", or "recommender" for events.
        by: How to split, as for `recsys.compare`.
        metric, top, order, repeats, seed, tune, out, jobs, client: As for `sparsity`.

    Returns:
        The study. Its `differences` from the models "all" and "ids" are the effects.

    Example:
        >>> data = recsys.synthetic(50, 40, 800).without("age", "group", "genres", "year", "timestamp")
        >>> recsys.studies.ablation(data, "fm:epochs=5:history=false", repeats=1, jobs=1).models
        ['all', 'without device', 'ids', 'ids and device']
    """
    data = training_rows(data)
    spec = model_spec(DEFAULTS[data.schema.task].model if model is None else model)
    _, top = _settled(data, [spec], metric, top, usual=())
    options = RunOptions(
        repeats=repeats, seed=seed, tune=tune, metric=metric, top=top, order=order, out=out, jobs=jobs, client=client
    )
    specs = ablated(spec, data)
    split = usual_split(data, by, seed)
    return run_study("ablation", data, OneSplit(split), specs, {"split": split.description}, options)


STUDIES: dict[str, Callable[..., Study]] = {
    "sparsity": sparsity,
    "cold-start": cold_start,
    "solvers": solvers,
    "ablation": ablation,
}
