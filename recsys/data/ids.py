"""The caller's own ids and category values, mapped in bulk to consecutive numbers."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recsys.arrays import distinct, lookup
from recsys.caching import PicklesFieldsOnly
from recsys.errors import InputError
from recsys.storage.record import Record

_TRUTH = {"true": "1", "false": "0"}


def key(value: Any) -> str:
    """Return the text that identifies an id. 1, 1.0, "1" and " 1 " are one id, but "007" is not 7."""
    if isinstance(value, str):
        if not value.isascii():
            value = unicodedata.normalize("NFC", value).replace("\u00a0", " ")
        text = value.strip()
        is_whole_float = text.endswith(".0") and text[:-2].lstrip("-").isdigit()
        return text[:-2] if is_whole_float else text
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def loose_key(value: Any) -> str:
    """Return the text that identifies a category. People type those, so "TV" is "tv", and True is 1."""
    text = key(value)
    text = text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()
    return _TRUTH.get(text, text)


def _keys(labels: np.ndarray, loose: bool = False) -> list[str]:
    """Return the key of each label. Most ids are text that is its own key, which is checked for all at once."""
    values = labels.tolist()
    if loose:
        return [loose_key(value) for value in values]
    if set(map(type, values)) == {str}:
        stripped = list(map(str.strip, values))
        lines = "\n".join(stripped) + "\n"
        if lines.isascii() and ".0\n" not in lines:
            return stripped
    return [key(value) for value in values]


def _likeness(text: str) -> str:
    """Return what is left of a key without its letter case and its leading zeros."""
    return text.casefold().lstrip("0")


@dataclass(frozen=True, eq=False)
class Vocabulary(PicklesFieldsOnly):
    """Distinct values, numbered by first appearance, so that renaming them changes no model."""

    labels: np.ndarray  # each value as it was first spelt
    loose: bool = False  # whether values are matched by `loose_key` rather than by `key`

    @classmethod
    def learn(cls, values: Any, loose: bool = False) -> tuple[Vocabulary, np.ndarray]:
        """Return the vocabulary of `values`, and the number of each. Missing ones get -1."""
        codes, labels = distinct(values)
        if labels.dtype != object:
            return cls(labels, loose), codes
        # Objects that differ, such as 1 and "1", may still have one key.
        label_keys = _keys(labels, loose)
        if label_keys == labels.tolist():
            return cls(labels, loose), codes
        key_of_label, keys = pd.factorize(np.array(label_keys, object))
        if len(keys) < len(labels):
            codes = lookup(key_of_label.astype(np.int32), codes)
            _, first_spelling = np.unique(key_of_label, return_index=True)
            labels = labels[first_spelling]
        return cls(labels, loose), codes

    @classmethod
    def of(cls, values: Any, loose: bool = False) -> Vocabulary:
        """Return the vocabulary of `values`."""
        return cls.learn(values, loose)[0]

    @classmethod
    def empty(cls) -> Vocabulary:
        return cls(np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def keys(self) -> list[str]:
        """The `key` of each label."""
        return _keys(self.labels)

    @cached_property
    def _by_key(self) -> dict[str, int]:
        keys = map(loose_key, self.keys) if self.loose else self.keys
        return {text: number for number, text in enumerate(keys)}

    @cached_property
    def _by_integer(self) -> pd.Index:
        index = pd.Index(self.labels)
        index.get_indexer(index[:1])  # pandas builds its hash table on first use, which is not safe from two threads
        return index

    @cached_property
    def _by_likeness(self) -> dict[str, str]:
        return {_likeness(text): text for text in self.keys}

    @cached_property
    def _by_number(self) -> dict[str, str]:
        """The keys that are digits, by the number that they spell. It is empty if two spell the same one."""
        digits = [text for text in self.keys if text.isdigit()]
        by_number = {text.lstrip("0"): text for text in digits}
        return by_number if len(by_number) == len(digits) else {}

    def __contains__(self, value: Any) -> bool:
        return (loose_key(value) if self.loose else key(value)) in self._by_key

    def repadded(self, value: Any) -> str | None:
        """Return the known key that an unknown value differs from only in its leading zeros, if there is one.

        There is none where such zeros tell two known keys apart, for there they have a meaning.
        """
        text = key(value)
        known = self._by_number.get(text.lstrip("0")) if text.isdigit() else None
        return None if known == text else known

    def find(self, values: Any) -> np.ndarray:
        """Return the number of each value. Unknown and missing ones get -1."""
        dtype = getattr(values, "dtype", None)
        are_integers = isinstance(dtype, np.dtype) and dtype.kind == "i"
        if are_integers and self.labels.dtype.kind == "i":
            return self._by_integer.get_indexer(values).astype(np.int32)
        codes, labels = distinct(values)
        numbers = [self._by_key.get(text, -1) for text in _keys(labels, self.loose)]
        return lookup(np.array(numbers, np.int32), codes)

    def lookalike(self, value: Any) -> str | None:
        """Return a known id that differs from `value` only in letter case or leading zeros, if there is one."""
        return self._by_likeness.get(_likeness(key(value)))

    def extend(self, values: Any) -> Vocabulary:
        """Return this vocabulary, followed by the values that it lacks."""
        offered = Vocabulary.of(values, self.loose)
        return self._followed_by(offered.labels[self.find(offered.labels) < 0])

    def learn_more(self, column: pd.Series) -> tuple[Vocabulary, np.ndarray]:
        """Return this vocabulary followed by the values that it lacks, and the number of each value in that."""
        are_integers = isinstance(column.dtype, np.dtype) and column.dtype.kind == "i"
        values = column.to_numpy() if are_integers else column  # an array is quicker to select from
        if not len(self):
            return Vocabulary.learn(values, self.loose)
        numbers = self.find(values)
        is_new = numbers < 0
        if not is_new.any():
            return self, numbers
        new, codes = Vocabulary.learn(values[is_new], self.loose)
        numbers[is_new] = np.where(codes < 0, -1, len(self) + codes)
        return self._followed_by(new.labels), numbers

    def _followed_by(self, new: np.ndarray) -> Vocabulary:
        if not len(self):
            return Vocabulary(new, self.loose)
        if not len(new):
            return self
        # NumPy would otherwise turn whole numbers into floats, and they would not come back as they were given.
        dtype = None if new.dtype.kind == self.labels.dtype.kind else object
        return Vocabulary(np.concatenate([self.labels, new], dtype=dtype), self.loose)

    @classmethod
    def read(cls, record: Record, name: str, loose: bool = False) -> Vocabulary:
        """Read the `labels` that were saved under `name`."""
        labels = record.labels(name)
        record.require(pd.Index(labels).is_unique, name)
        return cls(labels, loose)


def repadded_ids(unknown_ids: Any, known: Vocabulary) -> Iterator[tuple[str, str]]:
    """Yield each of these ids that is a known one but for its leading zeros, together with that one."""
    if not len(unknown_ids) or (known.labels.dtype.kind in "iu" and unknown_ids.dtype.kind in "iu"):
        return
    for value in distinct(unknown_ids)[1].tolist():
        if twin := known.repadded(value):
            yield key(value), twin


def refuse_other_padding(unknown_ids: Any, known: Vocabulary, role: str, table: pd.DataFrame | None = None) -> None:
    """Refuse an id such as 007 where 7 is known, or the reverse: it has more likely lost or gained zeros than not.

    A side `table` that has rows for both shows that it is a new id after all.
    """
    for text, twin in repadded_ids(unknown_ids, known):
        if table is None or (Vocabulary.of(table[role]).find([text, twin]) < 0).any():
            raise InputError(
                f"the model knows the {role} {twin!r} but not {text!r}, and 007 and 7 differ; give the ids as text "
                f"with the leading zeros that the training rows had or, for a new {role}, list both in {role}s"
            )
