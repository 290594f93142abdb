"""The report in a real browser."""

from calendar import monthrange
from datetime import datetime

import pytest

from materialize_pipeline.analytics import dataset
from materialize_pipeline.effort.model import EFFORT_MODEL_VERSION
from materialize_pipeline_tests.support.browser import open_chromium_page
from materialize_pipeline_tests.support.cli import invoke_cli
from materialize_pipeline_tests.support.documented_sql import CONDITIONS, build_team_condition, run_documented_query
from materialize_pipeline_tests.support.organization import Q1, Q2, TEAMS
from materialize_pipeline_tests.support.records import make_issue

pytestmark = pytest.mark.slow


@pytest.fixture
def page():
    """Playwright runs an event loop in this thread, so request this after any fixture that runs the pipeline."""
    with open_chromium_page() as page:
        page.set_default_timeout(60_000)
        yield page
        assert page.errors == []
        assert [url for url in page.requests if not url.startswith(("file:", "data:"))] == []


@pytest.fixture
def issues_only_project(project, llm):
    themes = [*(f"theme{index}" for index in range(12)), "constructor"]
    project.configure("".join(f'[taxonomy.{name}]\n__proto__ = ""\n' for name in themes))
    project.run(project.write(make_issue("PAY-1", "Fix the crash", closed_at="2026-05-20T09:00:00Z")), model="m")
    return project


def open_report(page, project, *options):
    invoke_cli("report", *options)
    page.goto("about:blank")
    page.goto((project.directory / "report.html").as_uri())
    page.wait_for_selector("body.ready")


def read_figures(page, selector):
    """Return the key, the unrounded value and the text of each figure under `selector`."""
    script = "elements => elements.map(({ dataset, value, textContent }) => [dataset.figure, +value, textContent])"
    return page.eval_on_selector_all(f"{selector} [data-figure]", script)


def parse_figure_text(text):
    """Return the displayed value, and its maximum rounding error."""
    number = text.split()[0].replace(",", "").replace("−", "-").strip("<%")
    scale = 0.01 if text.endswith("%") else 1
    return float(number) * scale, (1 if "<" in text else 0.5001) * scale * 10 ** -len(number.partition(".")[2])


class SqlOracle:
    """Computes each figure with the documented SQL. `change_periods` are those of the "What changed" section."""

    def __init__(self, project, current, previous, measure, condition="", change_periods=None):
        self.warehouse, self.measure, self.condition = project.stores.warehouse, measure, condition
        self.current, self.previous, self.change_periods = current, previous, change_periods or (current, previous)

    def fetch_rows(self, name, period, condition=""):
        return run_documented_query(self.warehouse, name, period, self.measure, f"{self.condition} {condition}")

    def fetch_total(self, period, column="total", condition=""):
        return self.fetch_rows("totals", period, condition)[0][column] or 0

    def fetch_mix(self, period, category, column="share", condition=""):
        return sum(row[column] or 0 for row in self.fetch_rows("mix", period, condition) if row["category"] == category)

    def fetch_unit_share(self, period, category, unit_id):
        rows = self.fetch_rows("units", period)
        return sum(row["share"] for row in rows if (row["category"], row["work_unit_id"]) == (category, unit_id))

    def compute_figure(self, key):
        current, previous, (to_period, from_period) = self.current, self.previous, self.change_periods
        match key.split("/"):
            case ["total" | "units" as column]:
                return self.fetch_total(current, column)
            case ["trust", "bots"]:
                return self.fetch_rows("bots", current)[0]["of_lines" if self.measure == "lines" else "of_units"] or 0
            case ["trust", column]:
                return self.fetch_total(current, column)
            case ["model", version]:
                rows = self.fetch_rows("categorizers", current)
                return sum(row["share"] for row in rows if row["model_version"] == version)
            case ["share" | "before" as kind, category]:
                return self.fetch_mix(current if kind == "share" else previous, category)
            case ["amount", category]:
                return self.fetch_mix(current, category, "total_size")
            case ["change", category]:
                return self.fetch_mix(current, category) - self.fetch_mix(previous, category)
            case ["moved", theme]:
                return self.fetch_mix(to_period, theme) - self.fetch_mix(from_period, theme)
            case ["from" | "to" as kind, name]:
                period = to_period if kind == "to" else from_period
                return self.fetch_total(period) if name == "total" else self.fetch_mix(period, name)
            case ["from-units" | "to-units" as kind, theme]:
                return self.fetch_mix(to_period if kind == "to-units" else from_period, theme, "units")
            case ["contribution", theme, *id_parts]:
                unit_id = "/".join(id_parts)
                to_share = self.fetch_unit_share(to_period, theme, unit_id)
                return to_share - self.fetch_unit_share(from_period, theme, unit_id)
            case [dimension, *name_parts, "total" | "before" as kind]:
                condition = build_group_condition(dimension, "/".join(name_parts))
                return self.fetch_total(current if kind == "total" else previous, condition=condition)
            case [dimension, *name_parts, "share" | "change" as kind, theme]:
                condition = build_group_condition(dimension, "/".join(name_parts))
                share = self.fetch_mix(current, theme, condition=condition)
                return share - self.fetch_mix(previous, theme, condition=condition) if kind == "change" else share
        raise AssertionError(f"docs/report.md has no query for {key}.")


def build_group_condition(dimension, name):
    if dimension == "team":
        return build_team_condition(name) if name in TEAMS else build_team_condition(*TEAMS, template="No team")
    if dimension == "repo":
        return CONDITIONS["A repository"].replace("acme/shop", "" if name == "No repository" else name)
    return CONDITIONS["An epic"].replace("PAY-1", name) if name else CONDITIONS["No epic"]


def assert_equals_sql(page, oracle):
    """Return the first segments of the keys that were checked."""
    figures = read_figures(page, "main")
    for key, value, text in figures:
        assert value == pytest.approx(oracle.compute_figure(key), abs=1e-9), key
        displayed_value, tolerance = parse_figure_text(text)
        scale = 100 if "change/" in key or key.startswith(("moved", "contribution")) else 1
        assert displayed_value == pytest.approx(scale * value, abs=tolerance), key
    expected_keys = {f"share/{row['category']}" for row in oracle.fetch_rows("mix", oracle.current) if row["share"]}
    assert expected_keys and expected_keys <= {key for key, *_ in figures}
    return {key.split("/")[0] for key, *_ in figures}


def assert_months_equal_sql(page, oracle, column):
    """Return the chart's labels."""
    chart = page.evaluate("""() => {
        const { labels, datasets } = Chart.getChart(document.querySelector("canvas")).data;
        return { labels, themes: datasets.map(({ label, data }) => [label, data]) };
    }""")
    for index, label in enumerate(chart["labels"]):
        first_day = datetime.strptime(f"{label} +0000", "%b %Y %z").date()
        month = (str(first_day), str(first_day.replace(day=monthrange(first_day.year, first_day.month)[1])))
        bar_values = {theme: values[index] for theme, values in chart["themes"] if values[index]}
        rows = [row for row in oracle.fetch_rows("mix", month) if "." not in row["category"] and row["total_size"]]
        assert bar_values == pytest.approx({row["category"]: row[column] for row in rows})
    return chart["labels"]


def test_every_figure_equals_the_documented_sql_under_every_measure_and_filter(organization, page):
    open_report(page, organization, "--quarter", "2026Q2")
    for measure in ("units", "lines", "active_days", "days"):
        page.click(f"#measure [value={measure}]")
        oracle = SqlOracle(organization, Q2, Q1, measure)
        assert assert_equals_sql(page, oracle) >= {"change", "contribution", "trust", "model", "team", "repo", "epic"}
        assert len(assert_months_equal_sql(page, oracle, "share")) == 6
    page.click("#scale [value=amount]")
    assert_months_equal_sql(page, oracle, "total_size")

    open_report(page, organization)
    assert_equals_sql(page, SqlOracle(organization, None, None, "days", change_periods=(Q2, Q1)))
    page.select_option("#period", label="2026 Q2")
    page.select_option("#team", label="Platform <b>")
    assert_equals_sql(page, SqlOracle(organization, Q2, Q1, "days", build_team_condition("Platform <b>")))
    page.select_option("#repo", label="acme/infra")
    page.reload()
    page.wait_for_selector("body.ready")
    filtered_oracle = SqlOracle(
        organization,
        Q2,
        Q1,
        "days",
        f"{build_team_condition('Platform <b>')} {build_group_condition('repo', 'acme/infra')}",
    )
    assert_equals_sql(page, filtered_oracle)

    open_report(page, organization, "--quarter", "2026Q2", "--team", "platform <b>", "--repo", "infra")
    assert_equals_sql(page, filtered_oracle)


def test_page_opens_in_the_requested_measure_and_labels_effort_days_as_an_estimate(organization, page):
    open_report(page, organization, "--measure", "active_days")
    assert page.inner_text("h1").endswith("active days") and "authored a commit" in page.inner_text("#method")
    assert "Effort days are an estimate" not in page.inner_text("main")
    page.click("#measure >> text=Effort days")
    assert page.inner_text("h1").endswith("effort days")
    for section in ("#headline", "#method"):
        assert f"an estimate (model {EFFORT_MODEL_VERSION}). Their level is not calibrated" in page.inner_text(section)


def test_category_opens_its_units_and_unit_expands_to_quotes_and_items(organization, page):
    open_report(page, organization, "--quarter", "2026Q2")
    oracle = SqlOracle(organization, Q2, Q1, "days")
    page.click("#mix >> text=Feature delivery")
    dialog_figures = {key: value for key, value, _ in read_figures(page, "dialog")}
    rows = [row for row in oracle.fetch_rows("units", Q2) if row["category"] == "feature_delivery"]
    totals = {"list/total": oracle.fetch_mix(Q2, "feature_delivery", "total_size"), "list/units": len(rows)}
    assert dialog_figures == pytest.approx(totals | {f"unit/{row['work_unit_id']}": row["size"] for row in rows})

    page.fill("dialog input", "CHECKOUT")
    page.click("summary")
    evidence = page.wait_for_selector(".evidence")
    quotes = [
        quote for (quote,) in organization.fetch_rows("SELECT quote FROM work_unit_quotes WHERE work_unit_id = 'PAY-2'")
    ]
    assert quotes and page.locator("blockquote bdi").all_text_contents() == quotes
    assert "closes PAY-2" in evidence.inner_text() and "earlier answer" in evidence.inner_text()
    assert page.locator(".items li").count() == 6
    query = "SELECT subcategory_distribution, evidence_quality FROM work_unit_investments WHERE work_unit_id = 'PAY-2'"
    mix, quality = organization.fetch_rows(query)[0]
    shares = [parse_figure_text(text)[0] for text in page.locator(".evidence .legend b").all_text_contents()]
    assert shares == pytest.approx(sorted(mix.values(), reverse=True), abs=0.0006)
    assert f"Evidence quality {quality:.2f}" in evidence.inner_text()
    assert set(page.eval_on_selector_all("dialog a", "links => links.map(link => link.href)")) == {
        "https://jira.example.org/browse/PAY-2"
    }

    page.keyboard.press("Escape")
    change = read_figures(page, "#changes article:first-child h3")[0][1]
    page.click("text=All units behind this change")
    assert sum(value for _, value, _ in read_figures(page, "dialog")) == pytest.approx(change)

    page.click("dialog .close")
    page.click(".tile:has-text('Bots')")
    assert page.locator("dialog .name").all_text_contents() == ["Bump lodash to 4.17.21"]

    page.keyboard.press("Escape")
    page.locator("canvas").scroll_into_view_if_needed()
    bar = page.evaluate('Chart.getChart(document.querySelector("canvas")).getDatasetMeta(0).data[3].getCenterPoint()')
    page.click("canvas", position=bar)
    assert "Apr 2026" in page.wait_for_selector("dialog[open] header").inner_text()


def test_markup_is_shown_as_text_and_fetch_is_blocked(organization, page):
    open_report(page, organization)
    assert "Refunds <i>epic</i>" in page.inner_text("#epics")
    page.click("text=browse all")
    page.click("summary:has-text('onerror')")
    assert "</script><img src=x onerror=alert(1)>" in page.wait_for_selector(".evidence").inner_text()
    assert page.locator("img").count() == 0
    assert page.errors == []

    assert page.evaluate("fetch('data:,x').then(() => 'fetched', () => 'refused')") == "refused"
    assert any("Content Security Policy" in error for error in page.errors)
    page.errors.clear()


def test_units_without_text_are_counted_and_the_omission_is_stated(organization, page, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_NAMED_UNITS", 5)
    monkeypatch.setattr(dataset, "MAX_DETAILED_ITEMS", 0)
    open_report(page, organization, "--quarter", "2026Q2")
    assert_equals_sql(page, SqlOracle(organization, Q2, Q1, "days"))
    assert "lists 5 of them, and has quotes and items for 0" in page.inner_text("#omissions")
    page.click("text=browse all")
    page.click("summary")
    assert "no room for its quotes" in page.wait_for_selector(".evidence").inner_text()
    assert "no room to list them" in page.inner_text("dialog")


def test_page_renders_issues_without_commits_and_an_empty_period_in_a_custom_taxonomy(issues_only_project, page):
    open_report(page, issues_only_project)
    assert page.inner_text("h1").endswith("of 1 unit")
    assert "Categorized by m" in page.inner_text("#trust") and "rough estimate" not in page.inner_text("main")

    open_report(page, issues_only_project, "--quarter", "2020Q1")
    assert "runs from 2026-05-20 to 2026-05-20" in page.inner_text("#headline")
    assert page.pdf().startswith(b"%PDF")
