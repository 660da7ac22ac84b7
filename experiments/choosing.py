"""What it costs a model to choose its own penalties and epochs: `python -m experiments.choosing [WORD...]`.

The default fit is timed against one that is given the values that it chose. With words, only the rows that have one
of them are run again.
"""

import sys
from functools import cache, partial

from experiments import common, list_splits, splits
from experiments.click_logs import synthetic_log
from experiments.timing import seconds
from recsys import BPR, EASE, FFM, FM, IALS, MF, Poly2

DATA = {
    "1M": lambda: splits.ml_1m()[0],
    "1M liked": lambda: list_splits.every_fifth_row("ml-1m", sides=False).train,
    "Frappe": lambda: splits.full_frappe()[0],
    "200,000 × 39": partial(synthetic_log, 200_000),
}
# Each model's class, the solver if it is not the default, and the data.
FITS = [
    (MF, None, "1M"),
    (MF, "als", "1M"),
    (FM, "sgd", "1M"),
    (FM, "als", "1M"),
    (FM, "sgd", "Frappe"),
    (FFM, "sgd", "Frappe"),
    (FFM, "sgd", "200,000 × 39"),
    (Poly2, None, "Frappe"),
    (EASE, None, "1M liked"),
    (IALS, None, "1M liked"),
    (BPR, None, "1M liked"),
]


@cache
def training_rows(name):
    return DATA[name]()


def cost_of_choosing(model, data):
    """Return the cells that compare the model's fit with a fit at the settings that it chooses."""
    default_seconds = seconds(partial(model.fit, data))
    settings = model.get_params()
    chosen = {name: value for name, value in model.chosen_.items() if name in settings}
    given_seconds = seconds(partial(type(model)(**settings | chosen).fit, data))
    return {
        "default fit, s": f"{default_seconds:.2f}",
        "with the chosen values, s": f"{given_seconds:.2f}",
        "ratio": f"{default_seconds / given_seconds:.1f}",
    }


def main(words):
    lines = {line["model"]: line for line in common.published("choosing")}
    for model_class, solver, data in FITS:
        arguments = f'solver="{solver}"' if solver else ""
        title = f"`{model_class.__name__}({arguments})`, {data}"
        if words and not any(word in title for word in words):
            continue
        model = model_class(solver=solver) if solver else model_class()
        lines[title] = {"model": title, **cost_of_choosing(model, training_rows(data))}
        common.write_table("choosing", common.markdown(list(lines.values())))
        print(" | ".join(lines[title].values()), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
