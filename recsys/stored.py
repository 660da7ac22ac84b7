"""Marks the dataclasses that may appear in a model file.

A class's name and field names are part of the file format: renaming one needs a migration in
`recsys.models.file`. A class may define `check()`, which the loader calls to refuse state that
would send a kernel outside its arrays.
"""

from typing import TypeVar

import numpy as np

from recsys.errors import InputError

Class = TypeVar("Class", bound=type)
CLASSES: dict[str, type] = {}


def stored(cls: Class) -> Class:
    CLASSES[cls.__name__] = cls
    return cls


def require(condition: object, what: str) -> None:
    if not condition:
        raise InputError(f"inconsistent {what}")


def all_finite(array: np.ndarray) -> bool:
    """`numpy.isfinite(array).all()`, without a temporary array."""
    if not array.size:
        return True
    if array.dtype == np.float16:  # NumPy compares these slowly, but their bits sort as they do
        return bool(array.view(np.int16).max() < 0x7C00 and array.view(np.uint16).max() < 0xFC00)
    return bool(np.isfinite(array.min()) and np.isfinite(array.max()))


def require_array(array: np.ndarray, dtype: type, shape: tuple[int | None, ...], what: str) -> None:
    """`array` has this type and shape (None for any length), and no NaN or infinity."""
    fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
    require(fits and array.dtype == dtype, what)
    require(all_finite(array), what)
