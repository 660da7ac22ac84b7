"""The reader of format 1, which release 0.1.0 wrote. It is frozen, and knows no class of this package.

Format 1 held a tree of that release's own objects, with numbered arrays that were padded as its kernels liked.
This module renames and trims them into the entries of format 2, which are then checked like any others.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from recsys.storage.record import Contents, numbered, require, within

Node = dict[str, Any]  # an object's fields, with its class's name under "class"

_ROLES = ("user", "item")
_LANES = 16  # FM's vectors were padded to a multiple of this
_CELL = 4  # FFM's ranks and fields were padded to a multiple of this
_RATING_NAMES = {"rating", "ratings", "stars", "score", "overall", "rate", "bookrating", "userrating"}


def entries(learned: Any, arrays: Mapping[str, Callable[[], np.ndarray]]) -> Contents:
    """Return the entries of format 2, given the `learned` tree of `model.json` and a reader for each array."""
    state = _decode(learned, dict(arrays))
    convert = {
        "LearnedBiases": _baseline,
        "LearnedNeighbours": _neighbours,
        "LearnedFactors": _factors,
        "LearnedTags": _tags,
    }[state["class"]]
    contents = _training(state) | convert(state)
    return {name: value for name, value in contents.items() if value is not None}


def _decode(value: Any, unread: dict[str, Callable[[], np.ndarray]]) -> Any:
    """Replace references by their arrays. Each is read once, so a file cannot claim more than its size."""
    if type(value) is list:
        return [_decode(item, unread) for item in value]
    if type(value) is not dict:
        return value
    # A mapping of the user's own, such as column names, holds only text and floats, so it matches none of these.
    if type(value.get("array")) is int:
        return unread.pop(str(value["array"]))()
    if type(value.get("labels")) is list:
        return value["labels"]
    if type(value.get("fields")) is dict and "class" in value:
        return {"class": value["class"]} | {name: _decode(field, unread) for name, field in value["fields"].items()}
    return {name: _decode(item, unread) for name, item in value.items()}


def _pick(node: Node, *names: str) -> Contents:
    return {name: node[name] for name in names}


def _task(schema: Node) -> str:
    if "tag" in schema["roles"]:
        return "tags"
    target = re.sub(r"[\W_]+", "", schema["roles"].get("target", "").casefold())
    return "clicks" if schema["binary"] and target not in _RATING_NAMES else "ratings"


def _training(state: Node) -> Contents:
    schema = state["schema"]
    reading = _pick(schema, "roles", "columns", "binary", "features", "left_out", "scale", "decimal", "date_format")
    contents = within("schema", reading | _pick(schema, "negative", "uses_context") | {"task": _task(schema)})
    if catalog := state["catalog"]:
        for role, ids in zip(_ROLES, catalog["ids"], strict=True):
            contents[f"{role}/ids"] = ids["labels"]
        contents["pairs"] = catalog["pairs"]
        contents["item_table/ids"] = catalog["titled"]["labels"]
        titles = {"name": "title", "kind": "label", "cells": catalog["titles"]}
        contents |= numbered("item_table/columns", [titles] if len(catalog["titles"]) else [])
    if "scale" in state:
        contents |= within("scale", _pick(state["scale"], "low", "high", "levels"))
    return contents | {"unit_weight": state.get("unit_weight", 1.0)}


def _biases(biases: Node) -> Contents:
    contents = {"mean": biases["mean"]}
    for role, bias, weight, penalty in zip(_ROLES, biases["bias"], biases["mass"], biases["reg"], strict=True):
        contents |= within(role, {"bias": bias, "bias_weight": weight, "bias_penalty": penalty})
    return contents


def _baseline(state: Node) -> Contents:
    return _biases(state["biases"]) | {"passes": [_ROLES[side] for side in state["sides"]]}


def _neighbours(state: Node) -> Contents:
    rule = state["rule"]
    settings = _pick(rule, "neighbors", "similarity", "center", "normalize", "shrinkage", "min_overlap", "threshold")
    settings["damping"] = rule["damping"]
    return _biases(state["biases"]) | within("voting", settings) | {"ratings": state["ratings"]}


def _tags(state: Node) -> Contents:
    contents = {"tag/ids": state["tags"]["labels"]}
    for_users, for_items = np.hsplit(state["tag_factors"], 2)
    contents |= {"tag/user_factors": for_users, "tag/item_factors": for_items}
    for role, factors in zip(_ROLES, state["factors"], strict=True):
        contents |= within(role, {"factors": factors[:-1], "unknown_factors": factors[-1]})
    return contents


def _columns(features: Node) -> Contents:
    def column(node: Node) -> Contents:
        values = node["vocabulary"] and node["vocabulary"]["labels"]
        return _pick(node, "name", "kind", "marks", "buckets") | {"values": values}

    return numbered("columns", map(column, features["columns"]))


def _encoder(encoder: Node) -> Contents:
    recipe = encoder["recipe"]
    contents = _pick(recipe, "blocks", "features", "times", "normalize", "min_count", "hash_size")
    for side in encoder["sides"]:
        table = within("rows", _pick(side["table"], "indptr", "column", "value"))
        contents |= within(side["role"], _columns(side["features"]) | table | {"ids": side["described"]["labels"]})
    own = encoder["own"]
    if own["class"] == "Features":
        return contents | _columns(own)
    return contents | _columns(own["features"]) | within("matrix", _pick(own, "fielded", "starts", "owners", "divisor"))


def _terms(terms: Node) -> Contents:
    if terms["class"] == "FactorTerms":
        return {"kind": "factors", "rank": terms["rank"]}
    if terms["class"] == "FieldTerms":
        return {"kind": "fields", "rank": terms["rank"], "names": terms["names"], "column_field": terms["column_field"]}
    return {"kind": "pairs", "buckets": terms["extra_slots"], "signature": terms["signature"]}


def _rounded_up(size: int, step: int) -> int:
    return -(-size // step) * step


def _unpadded(V: np.ndarray, terms: Node) -> np.ndarray:
    """Return (draws, slots, rank) factors or, for FFM, (draws, slots, fields, rank)."""
    rank = terms.get("rank", 0)
    draws, slots, width = V.shape
    if terms["class"] != "FieldTerms":
        require(width == _rounded_up(rank, _LANES), "factors")
        return V[:, :, :rank]
    fields = len(terms["names"])
    padded_rank, padded_fields = _rounded_up(rank, _CELL), _rounded_up(fields, _CELL)
    require(width == padded_rank * padded_fields, "factors")
    planes = V.reshape(draws, slots, padded_rank // _CELL, padded_fields, _CELL)
    return planes.swapaxes(2, 3).reshape(draws, slots, padded_fields, padded_rank)[:, :, :fields, :rank]


def _table(table: Node, terms: Node, slots: Any = slice(None)) -> Contents:
    require(table["w"].shape == table["V"].shape[:2], "factors")
    return {"bias": table["w"][:, slots], "factors": _unpadded(table["V"][:, slots], terms)}


def _trained_users(parameters: Node) -> int:
    """Return how many of the main table's slots are users'. Format 1 shows it only by where the items start."""
    users, items = (block["slot"] for block in parameters["blocks"])
    unmoved = np.flatnonzero(items < parameters["own"])
    return int(items[unmoved[0]] - unmoved[0]) if len(unmoved) else min(parameters["own"], len(users))


def _block(block: Node, parameters: Node, trained: slice) -> Contents:
    terms, slot = parameters["terms"], block["slot"]
    contents = _table(parameters["table"], terms, trained)
    contents |= within("side", _table(block["effects"], terms))

    width = _rounded_up(terms["rank"], _LANES)
    require(block["precision"].shape[1:] == (width + 1, width + 1), "prior")
    used = [*range(terms["rank"]), width]
    contents["precision"] = block["precision"][:, used][:, :, used]
    contents["typical_weight"] = block["typical_mass"]

    # Folding in moved an entity to a second table, whose slots followed those of the main one.
    main_slots = parameters["table"]["w"].shape[1]
    is_folded = slot >= main_slots
    require((is_folded | (slot == trained.start + np.arange(len(slot)))).all(), "entity slots")
    if is_folded.any():
        require(parameters["added"], "entity slots")
        folded = _table(parameters["added"], terms, slot[is_folded] - main_slots)
        contents |= within("folded", folded | {"index": np.flatnonzero(is_folded).astype(np.int32)})
    return contents


def _cold_start(blocks: list[Node]) -> Contents:
    contents: Contents = {}
    for role, block in zip(_ROLES, blocks, strict=True):
        contents[f"{role}/variance"] = block["variance"]
        if len(block["meeting"]):
            require(block["meeting"].shape[1:] == (2,), "history")
            contents |= within(role, {"shift": block["meeting"][:, 0], "novelty": block["meeting"][:, 1]})
    return contents


def _parameters(parameters: Node) -> Contents:
    terms, table, own = parameters["terms"], parameters["table"], parameters["own"]
    contents = {"intercept": parameters["w0"]}
    contents |= within("link", _pick(parameters["link"], "kind", "centre", "spread", "levels", "noise", "cuts"))
    contents |= within("features", _table(table, terms, slice(own, None)))
    if blocks := parameters["blocks"]:
        users = _trained_users(parameters)
        for role, block, trained in zip(_ROLES, blocks, (slice(0, users), slice(users, own)), strict=True):
            contents |= within(role, _block(block, parameters, trained))
        if any(block["variance"] or len(block["meeting"]) for block in blocks):
            contents |= within("cold_start", _cold_start(blocks))
    if scales := parameters["bursts"]:
        parts = (_pick(scale, "shift", "keys", "effect", "variance") for scale in scales)
        contents |= within("sessions", numbered("scales", parts))
    return contents


def _penalties(penalties: Node, encoder: Node) -> Contents:
    """Format 1 has one further multiple, for the history and all the side columns."""
    groups = dict(penalties["groups"])
    if penalties["side"] != 1:
        columns = [column["name"] for side in encoder["sides"] for column in side["features"]["columns"]]
        groups |= {name: penalties["side"] * groups.get(name, 1.0) for name in ["(history)", *columns]}
    return _pick(penalties, "factors", "biases", "intercept") | {"groups": groups}


def _factors(state: Node) -> Contents:
    parameters = state["parameters"]
    contents = _pick(state, "solver", "epochs") | _parameters(parameters)
    contents |= within("encoder", _encoder(state["encoder"]))
    contents |= within("terms", _terms(parameters["terms"]))
    contents |= within("trace", state["trace"])
    if parameters["timed"]:
        contents |= within("timed", _parameters(parameters["timed"]))
    if state["penalties"]:
        contents |= within("penalties", _penalties(state["penalties"], state["encoder"])) | {"accelerated": False}
    if state["momentum"]:
        contents |= within("adagrad", _pick(state["momentum"], "sums", "counts"))
    return contents
