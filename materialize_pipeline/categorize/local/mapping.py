"""Maps the default subcategories, which the local categorizer predicts, to a custom taxonomy."""

from materialize_pipeline.domain.taxonomy import DEFAULT_TAXONOMY, Taxonomy, get_theme
from materialize_pipeline.errors import InputError
from materialize_pipeline.settings import Settings, get_taxonomy

_REQUIRED_THEMES = {"feature_delivery", "quality", "maintenance"}
"""Without `[local.mapping]`, a custom taxonomy must match each of these by name."""


def build_category_mapping(settings: Settings) -> dict[str, str]:
    """Return the configured subcategory for each default subcategory that has one."""
    taxonomy = get_taxonomy(settings)
    explicit_mapping = _resolve_explicit_mapping(settings.local.mapping, taxonomy) if settings.taxonomy else {}
    mapping = {}
    for source in DEFAULT_TAXONOMY.subcategories:
        theme, name = source.split(".")
        target = (
            explicit_mapping.get(source)
            or (source if source in taxonomy.descriptions else None)
            or explicit_mapping.get(theme)
            or _find_subcategory(name, taxonomy)
            or _find_subcategory(theme, taxonomy)
        )
        if target:
            mapping[source] = target
    if not explicit_mapping and not set(map(get_theme, mapping)) >= _REQUIRED_THEMES:
        raise InputError(
            "A custom taxonomy needs an LLM or a mapping: the local categorizer predicts only the default categories. "
            f'Set MATERIALIZE_MODEL, or add [local.mapping] with lines such as quality = "{taxonomy.subcategories[0]}".'
        )
    return mapping


def _resolve_explicit_mapping(mapping: dict[str, str], taxonomy: Taxonomy) -> dict[str, str]:
    try:
        return {
            source if source in DEFAULT_TAXONOMY.themes else DEFAULT_TAXONOMY.resolve(source): taxonomy.resolve(target)
            for source, target in mapping.items()
        }
    except InputError as error:
        raise InputError(f"In [local.mapping], {error}") from None


def _find_subcategory(name: str, taxonomy: Taxonomy) -> str | None:
    """Return None if `name` is unknown or ambiguous."""
    try:
        return taxonomy.resolve(name)
    except InputError:
        return None
