"""The quality of the tags that a model suggests for each post."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from recsys.data.ids import Vocabulary
from recsys.errors import InputError
from recsys.evaluation.capabilities import known_tags
from recsys.evaluation.units import Parts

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


def tag_parts(model: Any, test: pd.DataFrame, n: int) -> Parts:
    """Return each post's precision and recall at `n`, and its part in the F1 of those two averages."""
    _require_known_tags(model, test["tag"])
    vocabularies = {role: Vocabulary.learn(test[role], loose=role == "tag")[0] for role in [*_POST, "tag"]}
    given = _numbered(test, vocabularies)
    suggested = _numbered(model.recommend_tags(test[_POST], n=n), vocabularies)
    posts = given.merge(suggested.assign(hit=1), how="left").groupby(_POST)["hit"]
    hits = posts.count()
    precision = hits.to_numpy() / n
    recall = (hits / posts.size()).to_numpy()

    # F1 is the sum of the two averages, each times its own slope.
    both = precision.mean() + recall.mean() or 1.0
    f1 = 2 * (recall.mean() ** 2 * precision + precision.mean() ** 2 * recall) / both**2
    ids = pd.DataFrame({role: vocabularies[role].labels[hits.index.get_level_values(role)] for role in _POST})
    return Parts(ids, np.ones(len(hits)), {"precision": precision, "recall": recall, "f1": f1})


def tag_quality(parts: Parts) -> dict[str, float]:
    """Return precision and recall, averaged over the posts, and the F1 of those two averages."""
    return {name: float(values.mean()) for name, values in parts.totals.items()}
