"""What every model shares: its settings, its learned state, and its file."""

from __future__ import annotations

import copy
import os
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar, get_args

from recsys.data.catalog import Catalog
from recsys.data.schema import Schema
from recsys.errors import InputError
from recsys.models.settings import Configurable, setting
from recsys.parallel import MAX_THREADS, thread_count


@dataclass(frozen=True, eq=False)
class Learned:
    """All that a fit produces, and so what a model file holds. Each model extends it."""

    schema: Schema
    catalog: Catalog | None  # None if the rows have no user and item


State = TypeVar("State", bound=Learned)


class NotFittedError(InputError, AttributeError):
    pass


@dataclass(kw_only=True, eq=False, repr=False)
class Model(Configurable, Generic[State]):
    seed: int = setting(0, "Fixes every random choice.")
    threads: int | None = setting(None, "Threads to use; by default, one for each core.", low=1, high=MAX_THREADS)

    @classmethod
    def state_class(cls) -> type:
        """The class of `learned_`, as the model's declaration gives it."""
        bases = (base for ancestor in cls.__mro__ for base in vars(ancestor).get("__orig_bases__", ()))
        return next(state for base in bases for state in get_args(base) if isinstance(state, type))

    @property
    def learned_(self) -> State:
        """The learned state. It is never changed in place, so threads and copies can share it."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} has not been fitted; call fit first")
        return vars(self)["_learned"]

    def _adopt(self, learned: State) -> Self:
        vars(self)["_learned"] = learned
        return self

    def _with(self, learned: State) -> Self:
        """Another model with the same settings."""
        return copy.copy(self)._adopt(learned)

    @property
    def _threads(self) -> int:
        return thread_count(self.threads)

    @property
    def _catalog(self) -> Catalog:
        catalog = self.learned_.catalog
        if catalog is None:
            raise InputError("this needs a model that was trained on rows with a user and an item")
        return catalog

    def fit(self, data: Any) -> Self:
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained file, for `recsys.load_model`. An earlier file survives a failure."""
        from recsys.models.file import save_model

        save_model(self, path)

    def __sklearn_is_fitted__(self) -> bool:
        return "_learned" in vars(self)

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.changed_settings().items())
        text = f"{type(self).__name__}({settings})"
        if not self.__sklearn_is_fitted__():
            return text
        catalog = self.learned_.catalog
        return f"<{text}, fitted" + (" on {:,} users and {:,} items>".format(*catalog.shape) if catalog else ">")
