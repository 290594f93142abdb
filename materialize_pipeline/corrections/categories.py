"""Parses the categories that a user gives to an override or a rule."""

import math
from collections import defaultdict
from collections.abc import Sequence

from materialize_pipeline.domain.items import Mix
from materialize_pipeline.domain.taxonomy import Taxonomy, get_theme
from materialize_pipeline.errors import InputError

MAX_WEIGHT = 1e9


def resolve_category(taxonomy: Taxonomy, name: str, previous_mix: Mix) -> Mix:
    """Return the mix that `name` denotes. A theme is split as in `previous_mix`, or else evenly."""
    theme = name.strip().casefold()
    subcategories = [category for category in taxonomy.subcategories if get_theme(category).casefold() == theme]
    if not subcategories:
        return {taxonomy.resolve(name): 1.0}
    weights = {category: previous_mix[category] for category in subcategories if previous_mix.get(category)}
    weights = weights or dict.fromkeys(subcategories, 1.0)
    return {category: weight / sum(weights.values()) for category, weight in weights.items()}


def parse_mix(arguments: Sequence[str], taxonomy: Taxonomy, previous_mix: Mix) -> Mix:
    """Parse `CATEGORY[=WEIGHT]` arguments. Weights are relative."""
    if len({"=" in argument for argument in arguments}) > 1:
        raise InputError("Give a weight to every category, as in `bugfix=70 refactor=30`, or to none.")
    weights: Mix = defaultdict(float)
    for argument in arguments:
        name, separator, weight_text = argument.partition("=")
        weight = _parse_weight(argument, weight_text) if separator else 1
        for subcategory, share in resolve_category(taxonomy, name, previous_mix).items():
            weights[subcategory] += weight * share
    if not (total_weight := math.fsum(weights.values())):
        raise InputError("At least one weight must be above 0.")
    return {name: weight / total_weight for name, weight in sorted(weights.items()) if weight}


def _parse_weight(argument: str, text: str) -> float:
    try:
        weight = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        weight = math.nan
    if not 0 <= weight <= MAX_WEIGHT:
        raise InputError(f"`{argument}` has no valid weight. Give a number from 0 to 1e9, such as 0.7, 3 or 70%.")
    return weight
