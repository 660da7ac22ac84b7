"""Joining the draws of one or several Gibbs chains into one model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from recsys.solvers.state.offsets import Offset
from recsys.solvers.state.parameters import Parameters
from recsys.solvers.state.table import ParameterTable


def _mean(values: Sequence[Any]) -> Any:
    """Return the mean of values with one structure. All but their real numbers, such as keys, are alike in all."""
    first: Any = values[0]
    if isinstance(first, list | tuple):
        return type(first)(_mean(parts) for parts in zip(*values, strict=True))
    if is_dataclass(type(first)):
        means = {field.name: _mean([getattr(value, field.name) for value in values]) for field in fields(first)}
        return replace(first, **means)
    if np.asarray(first).dtype.kind == "f":
        return sum(values) / len(values)
    return first


def pooled(draws: list[Parameters], table: ParameterTable, offsets: Sequence[Sequence[Offset]]) -> Parameters:
    """Return one model with all these draws, whose features' parameters are those in `table`.

    `offsets` has each chain's own. An offset is the same in every draw, so the model gets their mean.
    """
    last = draws[-1]
    blocks = [
        replace(
            block,
            effects=ParameterTable.join([draw.blocks[b].effects for draw in draws], axis=0),
            precision=np.concatenate([draw.blocks[b].precision for draw in draws]),
        )
        for b, block in enumerate(last.blocks)
    ]
    link = replace(
        last.link,
        noise=np.concatenate([draw.link.noise for draw in draws]),
        cuts=np.concatenate([draw.link.cuts for draw in draws]),
    )
    w0 = np.concatenate([draw.w0 for draw in draws])
    return replace(last, link=link, w0=w0, table=table, blocks=blocks, offsets=tuple(_mean(offsets)))
