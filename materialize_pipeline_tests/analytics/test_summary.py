from datetime import date

import pytest

from materialize_pipeline.analytics.selection import Selection
from materialize_pipeline.analytics.summary import MixChange, PeriodMix, compute_change, read_summary
from materialize_pipeline.domain.window import Window
from materialize_pipeline_tests.support.documented_sql import UNCATEGORIZED, build_team_condition, run_documented_query
from materialize_pipeline_tests.support.organization import Q1, Q2, populate_organization


def assert_equals_sql(mix, warehouse, period, condition="", measure="days"):
    mix_rows, (totals,), categorizer_rows = (
        run_documented_query(warehouse, name, period, measure, condition) for name in ("mix", "totals", "categorizers")
    )
    expected = {row["category"]: row["share"] for row in mix_rows if "." not in row["category"] and row["share"]}
    shares = mix.themes | {UNCATEGORIZED: mix.uncategorized}
    assert {name: share for name, share in shares.items() if share} == pytest.approx(expected)
    assert (mix.total, mix.unit_count) == pytest.approx((totals["total"], totals["units"]))
    for status, share in mix.statuses.items():
        assert share == pytest.approx(sum(row["share"] for row in categorizer_rows if row["status"] == status))


def make_mix(uncategorized, total=10, **themes):
    return PeriodMix(total, 1, themes, uncategorized, {}, {})


def test_summary_equals_the_documented_sql(project):
    stores = populate_organization(project).stores
    warehouse, settings = stores.warehouse, stores.settings
    all_time = read_summary(warehouse, settings, Selection())
    assert_equals_sql(all_time.current, warehouse, None)
    assert all_time.current.uncategorized > 0
    assert all_time.bot_unit_count == run_documented_query(warehouse, "bots", None)[0]["units"] == 1

    active = read_summary(warehouse, settings, Selection(), "active_days")
    assert_equals_sql(active.current, warehouse, None, measure="active_days")
    assert active.current.themes != pytest.approx(all_time.current.themes)

    quarter = read_summary(warehouse, settings, Selection(Window(*map(date.fromisoformat, Q2)), ("Platform <b>",)))
    assert_equals_sql(quarter.current, warehouse, Q2, build_team_condition("Platform <b>"))
    assert_equals_sql(quarter.previous, warehouse, Q1, build_team_condition("Platform <b>"))


def test_change_is_the_difference_of_shares():
    change = compute_change(make_mix(0.0625, quality=0.6875, risk=0.25), make_mix(0, quality=1))
    assert change == MixChange({"quality": -0.3125, "risk": 0.25}, 0.0625)


@pytest.mark.parametrize("other_mix", [make_mix(0, total=0), make_mix(0.125, quality=0.875)])
def test_empty_or_less_categorized_period_is_not_comparable(other_mix):
    mix = make_mix(0, quality=1)
    assert compute_change(mix, other_mix) is None
    assert compute_change(other_mix, mix) is None
