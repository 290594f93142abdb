"""Finds the override or the rule that decides a unit's mix. Such a unit needs no categorizer."""

from collections.abc import Sequence

import msgspec

from materialize_pipeline.corrections.categories import resolve_category
from materialize_pipeline.corrections.conditions import ConditionMatcher
from materialize_pipeline.domain.decisions import OVERRIDE_PREFIX, Decision
from materialize_pipeline.domain.items import Item, Mix
from materialize_pipeline.domain.units import Unit
from materialize_pipeline.errors import InputError
from materialize_pipeline.settings import Settings, get_taxonomy
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.user_settings import list_active_settings


class Decisions:
    """An override is keyed by item, so it follows that item through new commits and regrouping."""

    def __init__(self, warehouse: Warehouse, settings: Settings) -> None:
        taxonomy = get_taxonomy(settings)
        try:
            self._rules = [
                (ConditionMatcher(rule), resolve_category(taxonomy, rule.category, {})) for rule in settings.rules
            ]
        except InputError as error:
            raise InputError(f"In [[rules]] of materialize.toml: {error}") from None
        self._overrides = {
            setting.name: (setting.version, mix)
            for setting in list_active_settings(warehouse, "override")
            if (mix := msgspec.json.decode(setting.value, type=Mix)).keys() <= taxonomy.descriptions.keys()
        }

    def find_override(self, unit: Unit) -> Decision | None:
        """Return the latest override of any member of `unit`."""
        item_ids = self._overrides and [member.item_id for member in unit.members if member.item_id in self._overrides]
        if not item_ids:
            return None
        latest_id = max(item_ids, key=lambda item_id: self._overrides[item_id][0])
        return Decision(OVERRIDE_PREFIX + latest_id, self._overrides[latest_id][1])

    def find_rule(self, unit: Unit, items: Sequence[Item]) -> Decision | None:
        """Return the decision of the first rule that `unit` matches."""
        for matcher, mix in self._rules:
            if matcher.matches(unit, items):
                return Decision(f"rule: {matcher.description}", mix)
        return None
