"""What is asked of the stored models, so that later code can be held to the answers of the release that wrote them.

The answers in `format-1/answers` were given by release 0.1.0, commit bcd579c. Never regenerate them.
"""

from pathlib import Path

import pandas as pd

STORED = Path(__file__).parent / "format-1"
NEW_USER = pd.DataFrame({"user": ["ana"], "age": [31], "group": ["B"]})
NEW_ITEM = pd.DataFrame({"item": ["new film"], "genres": ["Drama|Crime"], "year": [2019]})
SIDES = {"users": NEW_USER, "items": NEW_ITEM}


def rows(name):
    """Known pairs within a known session, the same at a later date, and pairs with new users and items."""
    return pd.read_csv(STORED / "answers" / name, dtype={"user": object, "item": object})


def _lists(model, context):
    options = {"context": context, "min_ratings": 0, "order": "prediction", **SIDES}
    # The answers go by score alone, whereas a list puts an item with neither ratings nor features last.
    whole = model.recommend([1, 2, "ana", "nobody"], 1000, **options)
    whole["unclipped"] = model.predict(whole.assign(**context), "raw", **SIDES)
    by_user = whole.groupby("user", sort=False)
    lists = pd.concat(own.sort_values(["score", "unclipped"], ascending=False)[:4] for _, own in by_user)
    return {"items": lists["item"].astype(str), "scores": lists["score"], "basis": lists["basis"]}


def _explanation(model, user, item, context):
    terms = model.explain(user, item, context=context, **SIDES)
    return {"terms": terms["term"], "contributions": terms["contribution"]}


def _uses(model, asked):
    in_session = {"device": "tv", "timestamp": int(asked["timestamp"][0])}
    answers = {point: model.predict(asked, point, **SIDES) for point in ("mean", "median", "raw")}
    if getattr(model, "solver", None) == "mcmc":
        answers["interval"] = model.interval(asked, 0.8, **SIDES)
    groups = {
        "lists": _lists(model, {"device": "tv"}),
        "lists in a session": _lists(model, in_session),
        "explain": _explanation(model, asked["user"][0], asked["item"][0], in_session),
        "explain a new item": _explanation(model, 2, "new film", {"device": "phone"}),
    }
    return answers | {f"{group}: {key}": value for group, parts in groups.items() for key, value in parts.items()}


def answers(model):
    """Return each question's answer as a flat list."""
    asked, more = rows("asked.csv"), rows("more.csv")
    found = _uses(model, asked)
    if hasattr(model, "tables"):
        for name, table in model.tables().items():
            found[f"table {name}"] = [len(table), *table.select_dtypes("float").abs().mean()]
    if hasattr(model, "offsets"):
        found["offsets"] = model.offsets(asked, **SIDES)
    if type(model).__name__ not in ("FFM", "Poly2"):
        found["fold_in"] = model.fold_in(more, **SIDES).predict(asked)
    if getattr(model, "solver", None) in (None, "sgd") and hasattr(model, "partial_fit"):
        found["partial_fit"] = model.partial_fit(more, epochs=2, **SIDES).predict(asked)
    return {question: pd.DataFrame(answer).to_numpy().ravel().tolist() for question, answer in found.items()}
