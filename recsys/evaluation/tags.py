"""The quality of the tags that a model suggests for each post."""

from __future__ import annotations

from typing import Any

import pandas as pd

from recsys.data.ids import Vocabulary
from recsys.errors import InputError
from recsys.evaluation.capabilities import known_tags

_POST = ["user", "item"]


def _require_known_tags(model: Any, tags: pd.Series) -> None:
    known = known_tags(model)
    if known is not None and (known.find(tags) < 0).all():
        raise InputError(
            f"the model knows none of the test rows' tags, such as {str(tags.iloc[0])!r}; "
            f"its own are like {known.keys[0]!r}, so name the column that holds such tags with the tag option"
        )


def _numbered(triples: pd.DataFrame, vocabularies: dict[str, Vocabulary]) -> pd.DataFrame:
    """Return the distinct triples as numbers, so that ids which are typed differently still match."""
    return pd.DataFrame({role: ids.find(triples[role]) for role, ids in vocabularies.items()}).drop_duplicates()


def tag_quality(model: Any, test: pd.DataFrame, n: int) -> dict[str, float]:
    """Return precision and recall at `n`, averaged over the posts, and the F1 of those two averages."""
    _require_known_tags(model, test["tag"])
    vocabularies = {role: Vocabulary.learn(test[role], loose=role == "tag")[0] for role in [*_POST, "tag"]}
    given = _numbered(test, vocabularies)
    suggested = _numbered(model.recommend_tags(test[_POST], n=n), vocabularies)

    posts = given.merge(suggested.assign(hit=1), how="left").groupby(_POST)["hit"]
    hits = posts.count()
    precision = float(hits.mean() / n)
    recall = float((hits / posts.size()).mean())
    f1 = 2 * precision * recall / (precision + recall) if precision else 0.0
    return {"precision": precision, "recall": recall, "f1": f1}
