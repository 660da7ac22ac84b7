"""What every model shares: its settings, its fitted state and its file."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Generic, Self, TypeVar, dataclass_transform

from recsys.data.schema import Task
from recsys.display import counted
from recsys.errors import InputError, unknown, warn
from recsys.files import StrPath
from recsys.io.text import existing
from recsys.limits import require_memory
from recsys.models.display import settings_html, training_html
from recsys.models.settings import SearchRange, Setting, setting
from recsys.models.training_data import TrainingData
from recsys.notebook import card
from recsys.parallel import MAX_THREADS, thread_count
from recsys.storage.archive import SavedModel, UnsupportedFileError, open_model, write_model
from recsys.storage.record import Contents, Record

State = TypeVar("State")

_HELP_WIDTH = 110
_FIRST_SECTION = re.compile(r"^(?=(Attributes|Example|References):$)|\Z", re.MULTILINE)


class NotFittedError(InputError, AttributeError):
    """A model was used before `fit`. It is an AttributeError too, so that `hasattr` tells a fitted model."""


class UnknownSettingError(InputError, TypeError):
    """A model has no setting of some name. It is a TypeError too, as for any other unexpected keyword."""


def _declare_settings(cls: type[Model[Any]]) -> None:
    """Make a model a keyword-only dataclass of its settings, and list them in its docstring."""
    settings = dict(getattr(cls, "settings", {}))
    declared = {name: value for name, value in vars(cls).items() if isinstance(value, Setting)}
    annotations = inspect.get_annotations(cls, eval_str=bool(declared))
    for name, each in declared.items():
        settings[name] = each.declared_as(name, annotations[name])
        setattr(cls, name, each.default)
    docstring = cls.__doc__
    dataclasses.dataclass(cls, kw_only=True, eq=False, repr=False)  # type: ignore[call-overload]

    # A field with a plain default is a setting too, though it has no help and no checks.
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    cls.settings = {f.name: settings.get(f.name) or Setting(name=f.name, default=f.default) for f in fields}
    cls.__doc__ = with_arguments(docstring, cls.settings)


def with_arguments(docstring: str | None, settings: Mapping[str, Setting]) -> str:
    """Return a docstring with an `Args:` section for these settings, before its other sections."""
    summary, sections = _FIRST_SECTION.split(inspect.cleandoc(docstring or ""), maxsplit=1)[::2]
    return f"{summary.strip()}\n\n{_arguments_section(settings)}\n\n{sections}".strip()


def _arguments_section(settings: Mapping[str, Setting]) -> str:
    shared_last = sorted(settings.values(), key=lambda each: each.name in ("seed", "threads"))
    lines = (f"{each.name} (default {each.default!r}): {each.description(settings)}" for each in shared_last)
    wrapped = (textwrap.fill(line, _HELP_WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8) for line in lines)
    return "\n".join(["Args:", *wrapped])


@contextmanager
def opened(path: StrPath) -> Iterator[SavedModel]:
    """Open a model file for the length of a `with` block."""
    path = existing(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a model file")
    size = path.stat().st_size
    require_memory(size, f"the model in {path}", "use a larger machine")
    with path.open("rb") as file, open_model(file, size, path) as saved:
        yield saved


@dataclass_transform(kw_only_default=True, eq_default=False)
class _DeclaresSettings:
    """Tells type checkers that each annotated attribute of a model is a keyword of its constructor."""


class Model(_DeclaresSettings, Generic[State]):
    """The base of every model: keyword-only settings, and a `State` that `fit` learns.

    Settings are stored untouched and checked in `fit`, as scikit-learn's `clone` expects. The state is never
    changed in place, so threads and copies can share it.
    """

    settings: ClassVar[dict[str, Setting]]
    tasks: ClassVar[tuple[Task, ...]] = ()  # the kinds of data that it learns from
    uses_features: ClassVar[bool] = False  # whether it uses more than the ids, such as side tables and context
    uses_weights: ClassVar[bool] = True  # False if it refuses weights that differ

    seed: int = setting(0, "Fixes every random choice.")
    threads: int | None = setting(None, "Threads to use; by default, one for each core.", low=1, high=MAX_THREADS)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _declare_settings(cls)

    def __new__(cls, *args: Any, **settings: Any) -> Self:
        cls._require_known(settings)
        return super().__new__(cls)

    @classmethod
    def model_name(cls) -> str:
        """Return the name in files and on the command line, such as "user-knn"; for a user's class, its import path."""
        if not cls.__module__.startswith("recsys."):
            return f"{cls.__module__}.{cls.__qualname__}"
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "-", cls.__name__).lower()

    # Settings

    @classmethod
    def _require_known(cls, settings: Mapping[str, Any]) -> None:
        for name in settings:
            if name not in cls.settings:
                raise UnknownSettingError(unknown(f"{cls.__name__} setting", name, cls.settings))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return every setting by name. `deep` is scikit-learn's, and changes nothing."""
        return {name: getattr(self, name) for name in self.settings}

    def set_params(self, **settings: Any) -> Self:
        """Change some settings, for the next `fit`, and return the model."""
        self._require_known(settings)
        vars(self).update(settings)
        return self

    def changed_settings(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults."""
        values = self.get_params()
        return {name: values[name] for name, each in self.settings.items() if repr(values[name]) != repr(each.default)}

    def ignored_settings(self) -> dict[str, str]:
        """Return the changed settings that have no effect, each with the setting that rules it out."""
        values = self.get_params()
        causes = {name: self.settings[name].ruled_out_by(values) for name in self.changed_settings()}
        return {name: cause for name, cause in causes.items() if cause}

    def check_settings(self) -> None:
        """Raise `InputError` if any setting is invalid."""
        for name, each in self.settings.items():
            each.check(getattr(self, name))

    def _begin_fit(self) -> None:
        """Check the settings, and warn of each that this fit will ignore."""
        self.check_settings()
        for name, cause in self.ignored_settings().items():
            needed = self.settings[name].only_if[cause]
            remedy = " or ".join(f"{cause}={value!r}" for value in needed)
            warn(f"{name} has no effect with {cause}={getattr(self, cause)!r}; leave it out, or use {remedy}")

    @property
    def search_space(self) -> dict[str, SearchRange]:
        """Where `recsys.tune` looks for each setting that is still at its default."""
        values, given = self.get_params(), self.changed_settings()
        ranges = {name: each.search_range(values) for name, each in self.settings.items() if name not in given}
        return {name: found for name, found in ranges.items() if found is not None}

    @property
    def _threads(self) -> int:
        return thread_count(self.threads)

    # The fitted state

    def fit(self, data: Any) -> Self:
        """Learn from a Dataset, a table or a file, and return the model."""
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def _require_fitted(self) -> tuple[TrainingData, State]:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} has not been fitted; call fit first")
        return vars(self)["_fitted"]

    @property
    def training_(self) -> TrainingData:
        """What the model keeps of its training data: the schema, the ids and the scale."""
        return self._require_fitted()[0]

    @property
    def state_(self) -> State:
        """What the model has learned. Its type is each model's own, and may change between releases."""
        return self._require_fitted()[1]

    def _adopt(self, training: TrainingData, state: State) -> Self:
        vars(self)["_fitted"] = training, state
        return self

    def _copy_with(self, training: TrainingData, state: State) -> Self:
        return copy.copy(self)._adopt(training, state)

    # Display

    def _call_text(self) -> str:
        """Return the call that makes a model with these settings."""
        settings = ", ".join(f"{name}={value!r}" for name, value in self.changed_settings().items())
        return f"{type(self).__name__}({settings})"

    def __repr__(self) -> str:
        call = self._call_text()
        if not self.__sklearn_is_fitted__():
            return call
        if self.training_.catalog is None:
            return f"<{call}, fitted>"
        users, items = self.training_.shape
        return f"<{call}, fitted on {counted(users, 'user')} and {counted(items, 'item')}>"

    def _repr_html_(self) -> str:
        settings = settings_html(self.settings, self.get_params(), self.changed_settings())
        if not self.__sklearn_is_fitted__():
            return card(self._call_text(), "not fitted", settings)
        learned = training_html(self.training_, chosen=getattr(self, "chosen_", {}))
        return card(self._call_text(), "fitted", learned, settings)

    # The file

    def _contents(self) -> Contents:
        """Return the state as named arrays and values."""
        raise InputError(f"{type(self).__name__} cannot be saved, since it defines no _contents and _read")

    def _read(self, record: Record, training: TrainingData) -> State:
        """Build the state again from what `_contents` gave."""
        raise NotImplementedError

    def save(self, path: StrPath) -> None:
        """Write one self-contained file, for `recsys.load_model`. An earlier file survives a failure.

        Args:
            path: Where to write. By convention the name ends in `.recsys`.
        """
        self.check_settings()
        contents = self.training_.contents() | self._contents()
        unsaved = sorted(vars(self).keys() - {*self.settings, "_fitted"})
        if unsaved and "." in self.model_name():
            raise InputError(
                f"the file would lose the attribute {unsaved[0]!r}; make it a setting or part of the state"
            )
        write_model(path, self.model_name(), self.get_params(), contents)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a file that a model of this very class saved. This is how a class of your own is loaded.

        Args:
            path: The file.

        Returns:
            The model, with its settings and all that it learned.
        """
        with opened(path) as saved:
            # A script's classes live in `__main__`, and in their module once it is imported.
            own, found = (name.rpartition(".") for name in (cls.model_name(), saved.name))
            if own[1:] != found[1:]:
                raise UnsupportedFileError(f"{path} holds a model of type {saved.name}, not {cls.model_name()}")
            return cls.from_saved(saved)

    @classmethod
    def from_saved(cls, saved: SavedModel) -> Self:
        """Build the model that an opened file describes."""
        model = cls(**saved.settings)
        model.check_settings()
        training = TrainingData.read(saved.record)
        return model._adopt(training, model._read(saved.record, training))


_declare_settings(Model)
