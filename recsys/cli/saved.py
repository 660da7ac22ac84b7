"""Opening a saved model for a command."""

from __future__ import annotations

from typing import Any

from recsys.cli import options, output
from recsys.errors import InputError

# What to do instead, for each method that a command calls and a model may lack.
_REMEDIES = {
    "predict": "it ranks items, so use `recsys recommend`, or fit --model fm to predict ratings or clicks",
    "recommend": "to tag a post, add --item or --posts",
    "diagnostics": "they are for --solver mcmc",
    "recommend_tags": "it is no tag model",
}


def require_method(model: Any, method: str, path: str) -> None:
    """Raise `InputError` unless the model that came from `path` has this method."""
    if hasattr(model, method):
        return
    message = f"{path} holds a model of type {type(model).__name__}, which has no {method}"
    raise InputError(f"{message}; {_REMEDIES[method]}" if method in _REMEDIES else message)


def load(path: str, *, needs: str | None = None) -> Any:
    """Return the model in a file, after checking that it has any method that the command `needs`."""
    from recsys.models.names import load_model

    model = load_model(path)
    if needs is not None:
        require_method(model, needs, path)
    return model


def folded(model: Any, data: str | None, reading: dict[str, Any]) -> tuple[Any, int]:
    """Return a model that also knows the rows of a file and any side tables, and the number of those rows."""
    from recsys.data.loading import load_like

    if data is None:
        return model.fold_in(None, **options.side_tables(reading)), 0
    rows = load_like(data, model.training_.schema, labelled=True, **reading)
    output.note_dropped(rows.dropped)
    return model.fold_in(rows), len(rows)


def is_tag_model(model: Any) -> bool:
    """Return whether the model lists tags for posts, rather than items for users."""
    from recsys.models.protocols import TagModel

    return isinstance(model, TagModel)
