"""The categories of work: themes and their subcategories."""

import hashlib
import re

import msgspec
from msgspec import Struct

from materialize_pipeline.domain.items import Mix
from materialize_pipeline.errors import InputError

MAX_SUBCATEGORIES = 200

_DEFAULT_THEMES = {
    "feature_delivery": {
        "customer": "a customer asked",
        "roadmap": "new capability",
        "enablement": "internal platform, SDK",
    },
    "quality": {"bugfix": "", "testing": "", "reliability": "also performance"},
    "maintenance": {
        "refactor": "",
        "upgrade": "dependencies",
        "debt": "cleanup",
        "docs": "",
        "tooling": "build, CI, releases",
    },
    "operational": {"incident_response": "", "on_call": "", "support": ""},
    "risk": {"security": "hardening", "vulnerability": "", "compliance": ""},
}


class Taxonomy(Struct, frozen=True):
    descriptions: dict[str, str]
    """Keyed by qualified subcategory name, such as `quality.bugfix`. A description may be empty."""

    @classmethod
    def from_themes(cls, themes: dict[str, dict[str, str]]) -> Taxonomy:
        for theme, subcategories in themes.items():
            if not subcategories:
                raise InputError(f'The theme `{theme}` has no subcategory. Add a line such as `other = "..."` to it.')
            for name in (theme, *subcategories):
                if not re.fullmatch(r"\w[\w-]{0,63}", name):
                    raise InputError(f"`{name}` cannot name a category. Use up to 64 letters, digits, `_` and `-`.")
        taxonomy = cls({f"{theme}.{name}": text for theme, names in themes.items() for name, text in names.items()})
        if len(taxonomy.descriptions) > MAX_SUBCATEGORIES:
            raise InputError(f"A taxonomy may have at most {MAX_SUBCATEGORIES} subcategories.")
        return taxonomy

    @property
    def subcategories(self) -> list[str]:
        return list(self.descriptions)

    @property
    def themes(self) -> list[str]:
        return list(dict.fromkeys(map(get_theme, self.descriptions)))

    @property
    def digest(self) -> str:
        """A hash of the names only: answers stay comparable when a description changes."""
        return hashlib.sha256(msgspec.json.encode(sorted(self.descriptions))).hexdigest()[:12]

    def resolve(self, name: str) -> str:
        """Return the qualified subcategory for `quality.bugfix`, `bugfix`, or a theme with one subcategory."""
        normalized_name = name.strip().casefold()
        matches = [
            category
            for category in self.descriptions
            if normalized_name in (category.casefold(), *category.casefold().split("."))
        ]
        if len(matches) != 1:
            problem = "names several subcategories" if matches else "is not a category"
            raise InputError(f"`{name}` {problem}. Choose one of: {', '.join(matches or self.descriptions)}.")
        return matches[0]


DEFAULT_TAXONOMY = Taxonomy.from_themes(_DEFAULT_THEMES)


def get_theme(category: str) -> str:
    return category.partition(".")[0]


def sum_by_theme(mix: Mix) -> Mix:
    """Sum the weights of `mix` by theme. Sums are rounded, so that 0.1 + 0.2 ties with 0.3."""
    theme_mix: Mix = {}
    for category, weight in sorted(mix.items()):
        theme = get_theme(category)
        theme_mix[theme] = round(theme_mix.get(theme, 0) + weight, 12)
    return theme_mix
