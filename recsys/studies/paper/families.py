"""Which models of a study are variants of one another, and which of them show the effect of what."""

from __future__ import annotations

from typing import NamedTuple

from recsys.evaluation.specs import IDS_ONLY
from recsys.studies.paper.standings import Reading, Standings
from recsys.studies.variants import NO_TIME, variant_name


class Contrast(NamedTuple):
    """One way for an ablation to measure each group: the variants whose names have a prefix, against a reference."""

    reference: str
    prefix: str
    action: str  # what is done with the group


CONTRASTS = (
    Contrast(reference="all", prefix="without ", action="taken from the whole model"),
    Contrast(reference="ids", prefix="ids and ", action="added to the ids"),
)


def group_effects(standings: Standings, contrast: Contrast) -> dict[str, Reading]:
    """Return the change in the measure for each feature group. There is none if the reference was not measured."""
    if contrast.reference not in standings.models:
        return {}
    return {
        model.removeprefix(contrast.prefix): standings.difference((), model, contrast.reference)
        for model in standings.models
        if model.startswith(contrast.prefix)
    }


def family_heads(models: list[str]) -> dict[str, str]:
    """Return for each model the one that it is a variant of, or else itself."""
    heads = {variant_name(model, suffix): model for model in models for suffix in (IDS_ONLY, NO_TIME)}
    return {model: heads.get(model, model) for model in models}
