"""The baseline design, on the stores of the current directory: `python -m ... CHUNK_COUNT`.

Each chunk of 25 units fetches all edges, rebuilds the components, reads its units' text, skips the hashes that it has
stored, and sends one request for each remaining unit. It shares the product's evidence and LLM client, and has no
Dagster, checkpoint, cache or membership. It prints the CPU seconds of its start-up and of one chunk, as JSON.
"""

import asyncio
import json
import sys
import time
from collections import defaultdict

import msgspec

from materialize_pipeline.categorize.evidence import build_evidence
from materialize_pipeline.categorize.llm.categorizer import categorize_with_llm
from materialize_pipeline.settings import LlmSettings, load_settings
from materialize_pipeline.steps.item_spool import spool_items
from materialize_pipeline.warehouse.schema import open_warehouse

UNITS_PER_CHUNK = 25


class AnswerRow(msgspec.Struct):
    input_hash: str
    mix: dict


def find_components(edges):
    parents = {}

    def find_root(node):
        while (parent := parents.setdefault(node, node)) != node:
            parents[node] = parents[parent]
            node = parent
        return node

    for from_id, to_id in edges:
        parents[find_root(from_id)] = find_root(to_id)
    nodes_by_root = defaultdict(list)
    for node in parents:
        nodes_by_root[find_root(node)].append(node)
    return list(nodes_by_root.values())


def process_chunk(warehouse, settings, chunk_index):
    edges = warehouse.rows(tuple[str, str], "SELECT from_id, to_id FROM work_unit_links ORDER BY ALL")
    units = find_components(edges)[chunk_index * UNITS_PER_CHUNK :][:UNITS_PER_CHUNK]
    with spool_items(warehouse, {item_id for unit in units for item_id in unit}) as spool:
        items_by_unit = [[item for item_id in unit if (item := spool.read_item(item_id))] for unit in units]
    all_evidence = [build_evidence(items)[0] for items in items_by_unit]
    query = "SELECT input_hash FROM baseline_answers WHERE input_hash IN %(hashes)s"
    stored_hashes = warehouse.fetch_column(str, query, hashes=[evidence.input_hash for evidence in all_evidence])
    if new_evidence := [evidence for evidence in all_evidence if evidence.input_hash not in stored_hashes]:
        answers, _, _ = asyncio.run(categorize_with_llm(new_evidence, settings))
        pairs = zip(new_evidence, answers, strict=True)
        warehouse.insert("baseline_answers", [AnswerRow(evidence.input_hash, answer.mix) for evidence, answer in pairs])


def main(chunk_count):
    settings = load_settings().apply_flags(model="stand-in", llm=LlmSettings(units_per_request=1))
    warehouse = open_warehouse(settings)
    columns = "input_hash String, mix Map(String, Float64)"
    warehouse.execute(f"CREATE TABLE IF NOT EXISTS baseline_answers ({columns}) ENGINE = MergeTree ORDER BY input_hash")
    process_chunk(warehouse, settings, 0)
    first_chunk_end = time.process_time()
    for chunk_index in range(1, chunk_count):
        process_chunk(warehouse, settings, chunk_index)
    chunk_seconds = (time.process_time() - first_chunk_end) / (chunk_count - 1)
    print(json.dumps([first_chunk_end - chunk_seconds, chunk_seconds]))


if __name__ == "__main__":
    main(int(sys.argv[1]))
