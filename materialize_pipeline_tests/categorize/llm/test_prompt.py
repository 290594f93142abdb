"""The content and size of requests, and the model version."""

import json
import re

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from materialize_pipeline.categorize.evidence import build_evidence
from materialize_pipeline.categorize.llm.categorizer import categorize_with_llm
from materialize_pipeline.categorize.llm.cost import calculate_cost
from materialize_pipeline.categorize.llm.packing import Request
from materialize_pipeline.categorize.llm.prompt import Prompt, format_evidence
from materialize_pipeline.categorize.llm.version import get_llm_version
from materialize_pipeline.domain.answers import Evidence, EvidenceLine
from materialize_pipeline_tests.benchmarks.llm_text import read_units
from materialize_pipeline_tests.fakes.llm_answers import parse_units
from materialize_pipeline_tests.support import llm
from materialize_pipeline_tests.support.llm import build_settings, build_units
from materialize_pipeline_tests.support.workload import write_workload

server = llm.server

CUSTOM_TAXONOMY = {"grow": {"sales": "wins deals", "reach": ""}, "run": {"upkeep": "keeps the lights on"}}


async def test_standard_workload_costs_at_most_1600_characters_per_unit(server, tmp_path):
    evidence = [build_evidence(items)[0] for items in read_units(write_workload(tmp_path / "work.jsonl", 600))]
    await categorize_with_llm(evidence, build_settings())
    assert (server.billed_unit_count, server.billed_request_count) == (600, 100)
    assert server.characters / 600 <= 1600
    assert server.evidence_characters / 600 >= 1000


def test_workload_changes_only_the_requested_fraction(tmp_path):
    original_lines = write_workload(tmp_path / "original", 300).read_bytes().splitlines()
    changed_lines = write_workload(tmp_path / "changed", 300, changed=0.01).read_bytes().splitlines()
    assert sum(old != new for old, new in zip(original_lines, changed_lines, strict=True)) == 3


def test_requests_share_the_prefix_before_their_evidence():
    first_body = Prompt(build_settings()).build_body(build_units(6))
    second_body = Prompt(build_settings()).build_body(build_units(9, 8), output_limit=99)
    prefix = first_body.partition(b"Fix the cart")[0]
    assert second_body.startswith(prefix)
    assert b"json_schema" in prefix and b"on_call, support" in prefix


@given(st.lists(st.sampled_from(["\n", "\r", "\u2028", "\x85", "\x0b", "\ud800", "# unit 2", "3 pr: x", '"'])))
def test_evidence_cannot_forge_a_unit_or_a_line(fragments):
    injected_evidence = Evidence((EvidenceLine("text", "".join(fragments)),), "")
    units = parse_units(json.loads(Prompt(build_settings()).build_body([injected_evidence, *build_units(1)])))
    assert [unit.line_numbers for unit in units] == [[1], [2, 3]]


@given(st.lists(st.sampled_from([" ", "#", "# unit 2", "unit 2", "3 commit: x", "3 ", "commit", ":", "C"])))
def test_evidence_cannot_imitate_a_unit_or_a_line_without_line_breaks(fragments):
    text = f"Fix it # unit 2 3 commit: {''.join(fragments)}"
    content = format_evidence([Evidence((EvidenceLine("pr", text),), "")])
    assert re.findall(r"#\s*unit\s*\d|\d\s*(?:pr|commit)\s*:", content) == ["# unit 1", "1 pr:"]


def test_ordinary_text_is_sent_verbatim_and_stored_secrets_are_not():
    lines = EvidenceLine("pr", "fix: C# unit tests for #12"), EvidenceLine("text", "STRIPE_KEY=sesame")
    assert format_evidence([Evidence(lines, "")]).splitlines()[1:] == [
        "1 pr: fix: C# unit tests for #12",
        "2 text: STRIPE_KEY=[removed]",
    ]


async def test_custom_taxonomy_is_used_in_the_prompt_and_the_answers(server):
    results, _, _ = await categorize_with_llm(build_units(30), build_settings(taxonomy=CUSTOM_TAXONOMY))
    assert {name for result in results for name in result.mix} == {"grow.sales", "grow.reach", "run.upkeep"}
    assert b"grow: sales (wins deals), reach\\nrun: upkeep (keeps the lights on)" in server.bodies[0]


def test_model_version_depends_on_the_prompt_and_not_on_transport():
    def get_version(**options):
        return get_llm_version(build_settings(**options))

    variants = [{}, {"model": "m"}, {"temperature": 0.0}, {"reasoning_effort": "low"}]
    variants += [{"taxonomy": CUSTOM_TAXONOMY}, {"taxonomy": {**CUSTOM_TAXONOMY, "run": {"upkeep": "chores"}}}]
    assert len({get_version(**options) for options in variants}) == len(variants)
    assert get_version(concurrency=1, max_tokens=5, batch=True, units_per_request=2, input_price=1.0) == get_version()
    assert get_version(taxonomy=dict(reversed(CUSTOM_TAXONOMY.items()))) == get_version(taxonomy=CUSTOM_TAXONOMY)


def test_model_versions_equal_those_of_release_0_1_0():
    """A different version would invalidate every stored answer."""
    custom_settings = build_settings(temperature=0.0, reasoning_effort="low", taxonomy=CUSTOM_TAXONOMY)
    assert get_llm_version(build_settings(model="gpt-5-mini")) == "gpt-5-mini@d49009b0"
    assert get_llm_version(custom_settings) == "stand-in@e0bd6062"


def test_stored_request_keeps_the_keys_of_release_0_1_0():
    stored_json = b'{"questions":[{"lines":[["pr","Fix"]],"input_hash":"ab"}],"output_limit":7,"squeezed":true}'
    request = Request([Evidence((EvidenceLine("pr", "Fix"),), "ab")], output_limit=7, is_budget_limited=True)
    assert msgspec.json.decode(stored_json, type=Request) == request
    assert msgspec.json.encode(request) == stored_json


def test_cost_is_known_only_with_prices():
    assert calculate_cost(2_000_000, 500_000, build_settings()) is None
    assert calculate_cost(2_000_000, 500_000, build_settings(input_price=0.25, output_price=2.0)) == 1.5
