"""What the tag models share: reading (user, item, tag) triples, and listing each post's best tags."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from recsys.data.dataset import Dataset
from recsys.data.ids import Vocabulary
from recsys.data.inputs import effective_weights, later_rows, training_rows
from recsys.data.schema import ROLES, Task
from recsys.errors import InputError
from recsys.io.cells import is_numeric, items_of
from recsys.lists.selection import best, require_count, require_room
from recsys.models.base import Model, State
from recsys.models.training_data import TrainingData
from recsys.parallel import spans
from recsys.storage.record import Record

_CELLS_AT_ONCE = 1 << 22
_ROWS_AT_ONCE = 1 << 14


def triples(data: Dataset) -> Dataset:
    """Return a row for each tag, where a cell may have several, such as `sci-fi|classic`."""
    if not data.has_pairs or data.schema.task is not Task.TAGS or "tag" not in data.frame:
        raise InputError("tags need a user, an item and a tag column; name them with the user, item and tag options")
    cells = data.frame["tag"]
    if not is_numeric(cells) and any("|" in str(text) for text in cells.unique()):
        row, tags = items_of(cells)
        given = (tags != "").to_numpy()
        data = data.take(row[given])
        data.frame["tag"] = tags.array[given]
    if not len(data):
        raise InputError("there are no rows with tags")
    return data


def read_tags(record: Record, training: TrainingData) -> Vocabulary:
    """Read the tags that a model saved as `tag/ids`."""
    tags = Vocabulary.read(record, "tag/ids", loose=True)
    record.require(len(tags) and "tag" in training.schema.roles, "tag/ids")
    return tags


def _posts(users: Any, items: Any) -> pd.DataFrame:
    users, items = np.array(users, object, ndmin=1), np.array(items, object, ndmin=1)
    lengths_match = len(users) == len(items) or 1 in (len(users), len(items))
    if users.ndim > 1 or items.ndim > 1 or not lengths_match:
        raise InputError("give as many users as items, one of each for each post, or else one user or one item")
    return pd.DataFrame(dict(zip(ROLES, np.broadcast_arrays(users, items), strict=True)))


class Tagger(Model[State]):
    """The base of the tag models. A post is given to the hooks as a user's and an item's index, -1 if unknown."""

    tasks: ClassVar[tuple[Task, ...]] = (Task.TAGS,)
    uses_weights: ClassVar[bool] = False

    @property
    def tags_(self) -> Vocabulary:
        """The tags of the training rows. Letter case does not matter in them."""
        raise NotImplementedError

    def _fit(self, training: TrainingData, tags: Vocabulary, tag: np.ndarray) -> State:
        """Learn from the catalog's pairs, and the number of the `tag` that each was given."""
        raise NotImplementedError

    def _tag_scores(self, posts: np.ndarray) -> np.ndarray:
        """Return the (posts, tags) scores."""
        raise NotImplementedError

    def _triple_scores(self, posts: np.ndarray, tag: np.ndarray) -> np.ndarray:
        """Return the score of one tag for each post."""
        raise NotImplementedError

    def fit(self, data: Any) -> Self:
        """Learn from a Dataset, a table or a file of (user, item, tag) rows, and return the model."""
        self._begin_fit()
        data, weight = effective_weights(triples(training_rows(data)))
        training = TrainingData.of(data, uses_context=False)
        training.own_rows(data, weight).unweighted(type(self).__name__)
        return self._adopt(training, self._fit(training, *Vocabulary.learn(data.frame["tag"], loose=True)))

    def recommend_tags(self, user: Any, item: Any = None, n: int = 5) -> pd.DataFrame:
        """List the best tags for each post.

        Args:
            user, item: One post, or lists with one user and one item for each; or else, alone, a table of posts.
            n: The length of each list.

        Returns:
            A frame of `user`, `item`, `tag`, `score` and `rank`.
        """
        require_count(n)
        table = user if item is None else _posts(user, item)
        frame = later_rows(table, self.training_.schema, labelled=False).frame
        posts = frame[list(ROLES)].infer_objects().drop_duplicates()
        index = self.training_.entities.find(posts)
        require_room(len(posts) * min(int(n), len(self.tags_)))

        batches = spans(len(posts), _CELLS_AT_ONCE // len(self.tags_)) or [slice(0, 0)]
        parts = [best(self._tag_scores(index[batch]), n) for batch in batches]
        scores, tags = map(np.concatenate, zip(*parts, strict=True))
        post, place = np.nonzero(tags >= 0)
        lists = posts.take(post).reset_index(drop=True)
        return lists.assign(
            tag=self.tags_.labels[tags[post, place]], score=scores[post, place].astype(float), rank=place + 1
        )

    def predict(self, data: Any) -> np.ndarray:
        """Return the score of each (user, item, tag) row of a Dataset, a table or a file."""
        frame = later_rows(data, self.training_.schema.keeping_rows(), labelled=True).frame
        posts, tag = self.training_.entities.find(frame), self.tags_.find(frame["tag"])
        parts = [self._triple_scores(posts[span], tag[span]) for span in spans(len(tag), _ROWS_AT_ONCE)]
        return np.concatenate([np.zeros(0), *parts])
