"""The table definitions. Rows are never updated: a newer row with the same key replaces the older, under FINAL."""

_TIME = "DateTime64(3, 'UTC')"
_MIX = "Map(String, Float64)"

TABLES = {
    "state": "(key String, value String) ENGINE = ReplacingMergeTree ORDER BY key",
    "choices": """(kind String, name String, value String, version UInt64)
        ENGINE = ReplacingMergeTree(version) ORDER BY (kind, name)""",
    "syncs": f"""(
        source String, cursor String, synced_at Nullable({_TIME}), notes Array(String), error String, is_git Bool,
        manifest_version UInt64
    ) ENGINE = ReplacingMergeTree ORDER BY source""",
    "items": f"""(
        item_id String, kind LowCardinality(String), repo LowCardinality(String),
        title String, body String, type LowCardinality(String), labels Array(String), parent String,
        author LowCardinality(String), is_bot Bool, url String,
        created_at Nullable({_TIME}), closed_at Nullable({_TIME}),
        node String COMMENT 'The encoded Node: the graph input, without text',
        digest String COMMENT 'The digest of the merged item',
        records String COMMENT 'The encoded record of each source',
        sources Array(LowCardinality(String)), source_digests Array(String),
        version UInt64, deleted UInt8
    ) ENGINE = ReplacingMergeTree(version, deleted) ORDER BY item_id""",
    "units": f"""(
        revision UInt64 COMMENT 'Increases over all units, so that the keys of a chunk are adjacent',
        work_unit_id String, partition_key String, title String, epic String,
        from_ts Nullable({_TIME}), to_ts Nullable({_TIME}), effort_days Float64, effort_lines UInt64,
        active_days Float64, priority Float64,
        members Array(Tuple(item_id String, kind LowCardinality(String), repo LowCardinality(String))),
        unsynced Array(Tuple(item_id String, kind LowCardinality(String), repo LowCardinality(String)))
            COMMENT 'Members known only from references to them',
        links Array(Tuple(from_id String, reason LowCardinality(String), to_id String)),
        effort Array(Tuple(
            day Date32, repo LowCardinality(String), author LowCardinality(String), is_bot Bool,
            days Float64, lines UInt64, role LowCardinality(String), active_days Float64
        )),
        evidence Array(Tuple(tag LowCardinality(String), text String)), evidence_items Array(String),
        evidence_quality Float64, input_hash String,
        stale_hash String COMMENT 'The hash of the latest earlier evidence that has an answer',
        decided_by String, decided_mix {_MIX}, decided_themes {_MIX},
        digest String COMMENT 'The digest of the inputs of the row',
        version UInt64, deleted UInt8
    ) ENGINE = ReplacingMergeTree(version, deleted) ORDER BY revision""",
    "answers": f"""(
        input_hash String, model_version LowCardinality(String), is_llm Bool, taxonomy LowCardinality(String),
        mix {_MIX}, themes {_MIX}, quote_checksums Array(UInt32), run_id LowCardinality(String),
        computed_at {_TIME}, sequence UInt64
    ) ENGINE = ReplacingMergeTree(sequence) ORDER BY (input_hash, model_version)""",
    "failures": f"""(
        input_hash String, model_version LowCardinality(String), reason String, run_id String, failed_at {_TIME},
        sequence UInt64
    ) ENGINE = ReplacingMergeTree ORDER BY (input_hash, model_version)""",
    "chunks": f"""(
        chunk_id String, run_id String, finished_at Nullable({_TIME}),
        categorized UInt64, reused UInt64, failed UInt64, deferred UInt64, skipped UInt64
    ) ENGINE = ReplacingMergeTree ORDER BY chunk_id""",
    "usage": f"""(
        run_id String, model String, requests UInt64, input_tokens UInt64, output_tokens UInt64, updated_at {_TIME}
    ) ENGINE = ReplacingMergeTree(requests) ORDER BY (run_id, model)""",
    "item_changes": """(
        item_id String, hold_reason LowCardinality(String),
        revision UInt64 COMMENT 'The highest revision of any unit before the sync',
        synced_at UInt64 COMMENT 'Epoch milliseconds'
    ) ENGINE = MergeTree ORDER BY tuple()""",
    "approvals": """(
        input_hash String, hold_reason LowCardinality(String) COMMENT 'Empty if the sensor may request the answer',
        synced_at UInt64
    ) ENGINE = ReplacingMergeTree ORDER BY input_hash""",
    "membership": f"""(
        generation UInt64, work_unit_id String, item_ids Array(String), mix {_MIX}, themes {_MIX}
    ) ENGINE = MergeTree PARTITION BY generation ORDER BY tuple()""",
}

# Every new part is fsynced, so the parts that a merge replaces need not be kept for crash recovery.
_TABLE_SETTINGS = """fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 0, index_granularity = 1024"""


def build_create_statement(table: str, name: str | None = None) -> str:
    """Return the statement that creates `table`, optionally under another `name`."""
    return f"CREATE TABLE IF NOT EXISTS {name or table} {TABLES[table]} SETTINGS {_TABLE_SETTINGS}"


def get_unused_partition_id(table: str) -> str:
    """Return a well-formed partition id that `table` never has."""
    return "0" if "PARTITION BY" in TABLES[table] else "none"
