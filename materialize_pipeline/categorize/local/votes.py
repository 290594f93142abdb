"""Converts each informative evidence line into weighted votes. The base weights of a unit's titles sum to 1."""

import re
from collections.abc import Iterator, Set
from functools import cache, lru_cache

from msgspec import Struct

from materialize_pipeline.categorize.local.keywords import (
    CATEGORIES_BY_BODY_KEYWORD,
    CATEGORIES_BY_LABEL,
    ISSUE_PHRASES,
    RISK_AND_OPERATIONAL_PHRASES,
    SUBCATEGORY_PHRASES,
)
from materialize_pipeline.categorize.local.path_roles import PathRole
from materialize_pipeline.categorize.local.projections import (
    Projection,
    build_constant_projection,
    build_title_projection,
)
from materialize_pipeline.categorize.local.titles import ParsedTitle
from materialize_pipeline.categorize.local.tokenizer import build_stem_set, extract_stems
from materialize_pipeline.domain.answers import EvidenceLine
from materialize_pipeline.identity.bots import is_dependency_bot


class Vote(Struct, frozen=True, gc=False):
    line_index: int
    weight: float
    projection: Projection
    title_index: int = 0
    """The title whose class probabilities `projection` is applied to."""


_OVERRIDING_WEIGHT = 5.0
"""For risk and operational work, whose titles the model would classify as ordinary fixes or upgrades."""
_EXPLICIT_WEIGHT = 3.0
_WEAK_WEIGHT = 0.6
_MIN_INFORMATIVE_BODY_STEMS = 4

_AUXILIARY_CATEGORIES = ("quality.testing", "maintenance.docs", "maintenance.tooling")
"""Labels for these are weak signals: they accompany most other work, and bots often assign them by path."""
_SCOPE_CATEGORIES = ("maintenance.upgrade", "risk.security", "risk.vulnerability", "risk.compliance")
"""A scope that maps to one of these overrides the type, as in `fix(deps):`."""
_ROLES_BY_CATEGORY: dict[str, set[PathRole]] = {
    "quality.testing": {"test"},
    "maintenance.docs": {"docs", "notes"},
    "maintenance.tooling": {"ci", "build"},
    "maintenance.upgrade": {"lock", "build"},
}
"""Paths vote for the first category whose roles include all of theirs."""
_VERSION_NUMBER = re.compile(r"\d\.\d")
_REVERT_OR_HOTFIX = re.compile(r"(?:(revert)(?:s|ed|ing)?|(hotfix))\b", re.IGNORECASE | re.ASCII)
_RELEASE_OR_UPGRADE = re.compile(
    r"(?P<tooling>(?:(?:bump|start|prepare|release|publish|version|for|to)(?:e?d)? ){0,4}"
    r"v?\d+\.\d[\w.-]*(?: release)?$)"
    r"|(?P<upgrade>(?:bump|upgrade)\w{0,2} [\w@/.:-]+ (?:from|to) v?\d)",
    re.IGNORECASE,
)
_LABEL_PREFIX = re.compile(r"^(?:type|kind|category|[tck]) ?[-:/]+", re.IGNORECASE)
_NON_ALPHANUMERIC = re.compile(r"[\W_]+")
_STORY_STEMS = build_stem_set("story epic improvement historia história récit")


def collect_votes(
    lines: tuple[EvidenceLine, ...], titles: list[ParsedTitle], informative_stems: Set[int]
) -> list[Vote]:
    """Return the votes of `lines`; none means unclear. `informative_stems` is the vocabulary without stop words."""
    votes = []
    title_weights = _compute_title_weights(titles, informative_stems)
    for title_index, (title, weight) in enumerate(zip(titles, title_weights, strict=True)):
        stems = title.document.title_stems
        if weight:
            votes.append(Vote(title.line_index, weight, _select_projection(title), title_index))
        if title.kind == "issue" and not title.parts.type and (categories := ISSUE_PHRASES.find_categories(stems)):
            votes.append(Vote(title.line_index, weight, build_constant_projection(categories[0])))
        categories = RISK_AND_OPERATIONAL_PHRASES.find_categories(stems)
        if categories and not _is_security_documentation(title, categories[0]):
            # One commit may be incidental, but an issue or pull request states the unit's purpose, so it is boosted.
            scale = (weight or 1 / len(titles)) ** (1 if title.kind == "commit" else 0.5)
            votes.append(Vote(title.line_index, _OVERRIDING_WEIGHT * scale, build_constant_projection(categories[0])))
    if titles:
        votes += _iter_non_title_votes(lines, titles[0], has_title_votes=bool(votes))
    return votes


def _compute_title_weights(titles: list[ParsedTitle], informative_stems: Set[int]) -> list[float]:
    """Return normalized weights. An issue or pull request states the purpose, so it weighs twice all the commits."""
    commit_count = [title.kind for title in titles].count("commit")
    weights = []
    for title in titles:
        parts, document = title.parts, title.document
        weight = 1 / commit_count if title.kind == "commit" else 2
        if parts.type:
            weight *= _EXPLICIT_WEIGHT
        elif informative_stems.isdisjoint(document.title_stems) and not _VERSION_NUMBER.search(parts.text):
            weight *= len(informative_stems & set(document.body_stems)) >= _MIN_INFORMATIVE_BODY_STEMS
        weights.append(weight)
    total_weight = sum(weights) or 1
    return [weight / total_weight for weight in weights]


def _is_security_documentation(title: ParsedTitle, category: str) -> bool:
    """A page about XSS is documentation, whereas a runbook or a privacy policy is operational or compliance work."""
    is_docs = title.parts.type == "docs" or _categorize_roles(title.document.paths.roles) == "maintenance.docs"
    return is_docs and category in ("risk.vulnerability", "risk.security")


def _select_projection(title: ParsedTitle) -> Projection:
    explicit_type, scope, text = title.parts.type, title.parts.scope, title.parts.text
    if scope and (category := _categorize_label(scope)) in _SCOPE_CATEGORIES and explicit_type not in ("docs", "test"):
        return build_constant_projection(category)
    if scope == "release" and explicit_type in ("build", "chore"):  # The text is a package name: `plugin-legacy`.
        return build_constant_projection("maintenance.tooling")
    if not explicit_type and (match := _REVERT_OR_HOTFIX.match(text)):
        explicit_type = (match[1] or match[2]).lower()
    if explicit_type in ("", "chore", "build") and (match := _RELEASE_OR_UPGRADE.match(text)):
        return build_constant_projection(f"maintenance.{match.lastgroup}")
    roles = title.document.paths.roles
    changes_code = "source" in roles or "test" in roles
    keyword_categories = SUBCATEGORY_PHRASES.find_categories(title.document.title_stems)
    if "lock" in roles and not changes_code:
        keyword_categories += ("maintenance.upgrade",)
    return build_title_projection(explicit_type, changes_code, keyword_categories)


def _iter_non_title_votes(
    lines: tuple[EvidenceLine, ...], first_title: ParsedTitle, *, has_title_votes: bool
) -> Iterator[Vote]:
    for line_index, line in enumerate(lines):
        if line.tag in ("type", "labels"):
            yield from _build_label_votes(line_index, line.text)
        elif line.tag == "bot" and is_dependency_bot(line.text):
            yield Vote(line_index, _EXPLICIT_WEIGHT / 2, build_constant_projection("maintenance.upgrade"))
        elif line.tag == "parent":
            if categories := RISK_AND_OPERATIONAL_PHRASES.find_categories(extract_stems(line.text)):
                yield Vote(line_index, _EXPLICIT_WEIGHT, build_constant_projection(categories[0]))
        elif line.tag == "text":
            if keyword := next(filter(line.text.lower().__contains__, CATEGORIES_BY_BODY_KEYWORD), None):
                yield Vote(line_index, _EXPLICIT_WEIGHT, build_constant_projection(CATEGORIES_BY_BODY_KEYWORD[keyword]))
        elif line.tag == "paths" and (category := _categorize_roles(first_title.document.paths.roles)):
            # The weight is low because paths are already model features, and 0 if the author gave a type.
            weight = 1 if not has_title_votes else 0 if first_title.parts.type else 0.4
            yield Vote(line_index, weight, build_constant_projection(category))


@cache
def _categorize_roles(roles: frozenset[PathRole]) -> str:
    matches = (category for category, allowed_roles in _ROLES_BY_CATEGORY.items() if roles and roles <= allowed_roles)
    return next(matches, "")


@lru_cache(maxsize=4096)
def _build_label_votes(line_index: int, text: str) -> list[Vote]:
    votes = []
    for category in dict.fromkeys(filter(None, map(_categorize_label, text.split(", ")))):
        if category.startswith(("risk.", "operational.")):
            weight = 2 * _OVERRIDING_WEIGHT
        else:
            weight = _WEAK_WEIGHT if category in _AUXILIARY_CATEGORIES else _EXPLICIT_WEIGHT
        votes.append(Vote(line_index, weight, build_constant_projection(category)))
    if not _STORY_STEMS.isdisjoint(extract_stems(text)):  # A weak signal: many teams file all planned work as stories.
        votes.append(Vote(line_index, _WEAK_WEIGHT, build_constant_projection("feature_delivery.roadmap")))
    return votes


@lru_cache(maxsize=4096)
def _categorize_label(label: str) -> str:
    """Return the category of `label`, or "". `kind/bug`, `Type: Bug` and `🐛 bug` all normalize to `bug`."""
    normalized_label = _NON_ALPHANUMERIC.sub(" ", _LABEL_PREFIX.sub("", label))
    return CATEGORIES_BY_LABEL.get(tuple(extract_stems(normalized_label)), "")
