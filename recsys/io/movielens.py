"""The MovieLens data sets of GroupLens (Harper and Konstan 2015), from a folder or a zip."""

from __future__ import annotations

import string
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsys.errors import InputError
from recsys.io import zips
from recsys.io.cells import LIST_SEPARATOR, as_text
from recsys.io.tables import read_side, read_table
from recsys.io.text import first_existing

RATING_FILES = ("u.data", "ratings.dat", "ratings.csv")
_FILES = (*RATING_FILES, "u.user", "u.item", "users.dat", "movies.dat", "movies.csv")

# In the order of the flags in u.item, and of the codes in users.dat, as their READMEs give them.
_GENRES = (
    "unknown|Action|Adventure|Animation|Children's|Comedy|Crime|Documentary|Drama|Fantasy|Film-Noir|Horror|"
    "Musical|Mystery|Romance|Sci-Fi|Thriller|War|Western"
)
_OCCUPATIONS = (
    "other|academic/educator|artist|clerical/admin|college/grad student|customer service|doctor/health care|"
    "executive/managerial|farmer|homemaker|K-12 student|lawyer|programmer|retired|sales/marketing|scientist|"
    "self-employed|technician/engineer|tradesman/craftsman|unemployed|writer"
)
_NO_GENRE = ["(no genres listed)", "unknown"]

_OLDER_ENCODING = "latin-1"  # of 100K and 1M; 10M has the same names of files, in UTF-8

_NUMBERED_FOLDS = 5
_LETTERED_FOLD_ROWS = 10  # for each user

# Given the rows, a fold returns the positions of its training rows and of its test rows.
Fold = Callable[[pd.DataFrame], tuple[np.ndarray, np.ndarray]]


class MovieLens(NamedTuple):
    """What one MovieLens data set holds."""

    name: str
    ratings: pd.DataFrame
    users: pd.DataFrame | None
    items: pd.DataFrame | None
    folds: dict[str, Fold]  # the published ones, by name


def _read_columns(path: Path, separator: str, names: list[str]) -> pd.DataFrame:
    """Read the first columns of a file that has no header, under these names."""
    frame = read_side(path, None, _OLDER_ENCODING, format="table", separator=separator, header=False, quoted=False)
    if frame.shape[1] < len(names):
        raise InputError(f"{path} has {frame.shape[1]} columns, where MovieLens has {len(names)}")
    return frame.iloc[:, : len(names)].set_axis(names, axis=1)


def _region(zip_codes: pd.Series) -> pd.Series:
    """Return the group of states that a ZIP code's first digit names. Canadian codes start with a letter."""
    first = as_text(zip_codes).str.zfill(5).str[0]
    return ("US-" + first).where(first.isin(list(string.digits)), "other")


def _read_users(folder: Path) -> pd.DataFrame | None:
    """Read the user table, which only 100K and 1M have."""
    if (folder / "u.user").exists():
        users = _read_columns(folder / "u.user", "|", ["user", "age", "gender", "occupation", "zip"])
    elif (folder / "users.dat").exists():
        users = _read_columns(folder / "users.dat", "::", ["user", "gender", "age", "occupation", "zip"])
        occupations = dict(enumerate(_OCCUPATIONS.split("|")))
        users = users.assign(occupation=users["occupation"].map(occupations))
    else:
        return None
    return users.drop(columns="zip").assign(region=_region(users["zip"]))


def _read_100k_items(path: Path) -> pd.DataFrame:
    """Read u.item, and turn its flags into a list of genres like that of the later data sets."""
    genres = np.array(_GENRES.split("|"))
    items = _read_columns(path, "|", ["item", "title", "release", "video", "url", *genres])
    has_genre = items[genres].to_numpy() == 1
    return items.assign(genres=[LIST_SEPARATOR.join(genres[flags]) for flags in has_genre])


def _read_items(folder: Path) -> pd.DataFrame | None:
    """Read the item table: each film's title, its genres, and the year that its title gives."""
    if (folder / "u.item").exists():
        items = _read_100k_items(folder / "u.item")
    elif (folder / "movies.dat").exists():
        items = _read_columns(folder / "movies.dat", "::", ["item", "title", "genres"])
    elif (folder / "movies.csv").exists():
        items = read_table(folder / "movies.csv").rename(columns={"movieId": "item"})
        if not {"item", "title", "genres"} <= set(items):
            return items
    else:
        return None
    year = as_text(items["title"]).str.extract(r".*\((\d{4})\)")[0].astype(float)
    genres = items["genres"].where(~items["genres"].isin(_NO_GENRE))
    return items[["item", "title"]].assign(genres=genres, year=year)


def _in_published_order(rows: pd.DataFrame, is_test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the training rows and of the test rows, each sorted by user and then by item."""
    order = np.lexsort((rows["item"], rows["user"]))
    return order[~is_test[order]], order[is_test[order]]


def _numbered_fold(number: int, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Split as u1 to u5 do, which test on consecutive fifths of u.data."""
    fifth = np.arange(len(rows)) * _NUMBERED_FOLDS // len(rows)
    return _in_published_order(rows, fifth == number)


def _lettered_fold(number: int, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Split as ua and ub do, which test on each user's first and second ten rows of u.data."""
    place = rows.groupby("user").cumcount().to_numpy()
    return _in_published_order(rows, place // _LETTERED_FOLD_ROWS == number)


_FOLDS_OF_100K: dict[str, Fold] = {
    **{f"u{number + 1}": partial(_numbered_fold, number) for number in range(_NUMBERED_FOLDS)},
    "ua": partial(_lettered_fold, 0),
    "ub": partial(_lettered_fold, 1),
}


def _read_folder(folder: Path, reading: dict[str, Any]) -> MovieLens | None:
    path = first_existing(folder, RATING_FILES)
    if path is None:
        return None
    ratings = read_table(path, **reading)
    if ratings.columns[0] == 0:
        ratings = ratings.rename(columns=dict(enumerate(["user", "item", "rating", "timestamp"])))
    return MovieLens(
        name=folder.resolve().name,
        ratings=ratings,
        users=_read_users(folder),
        items=_read_items(folder),
        folds=_FOLDS_OF_100K if path.name == "u.data" else {},
    )


def _read_zip(path: Path, reading: dict[str, Any]) -> MovieLens | None:
    """Read MovieLens's files in a zip. There are none without ratings, and a lone ratings.csv is just a table."""
    members = zips.matching(zips.members(path), _FILES)
    if not zips.matching(members, RATING_FILES) or [PurePosixPath(name).name for name in members] == ["ratings.csv"]:
        return None
    with zips.extracted(path, members) as folder:
        found = _read_folder(folder, reading)
    return None if found is None else found._replace(name=path.stem)


def read_movielens(path: Path, reading: dict[str, Any]) -> MovieLens | None:
    """Read a MovieLens folder or zip, or return None for any other path.

    `reading` holds options of `read_table`, for the file of ratings.
    """
    return _read_folder(path, reading) if path.is_dir() else _read_zip(path, reading)
