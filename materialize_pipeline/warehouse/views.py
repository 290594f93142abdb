"""The views that users query. Each shows the current state only, so a plain sum over it is correct."""

MEMBERSHIP_THRESHOLD = 0.2


def _select_state(key: str, field: str, column_type: str) -> str:
    return f"(SELECT JSONExtract(any(value), '{field}', '{column_type}') FROM state FINAL WHERE key = '{key}')"


def build_best_answers_query(condition: str) -> str:
    """Select the best answer of each input hash, among the rows of `answers` that meet `condition`.

    An LLM's answer wins over a local one, then a mix over an unclear answer, and then the latest. Selecting a model
    again makes its answers the latest.
    """
    selected_at = f"{_select_state('categorizer', 'since', 'Map(String, Int64)')}[CAST(model_version AS String)]"
    return f"""
        SELECT input_hash, model_version, mix, themes, quote_checksums, computed_at
        FROM answers FINAL
        WHERE {condition}
        ORDER BY is_llm DESC, notEmpty(mix) DESC, greatest(toInt64(sequence), {selected_at}) DESC
        LIMIT 1 BY input_hash"""


def _select_units(columns: str) -> str:
    """Join each unit to the answer for its evidence (`a`), the one for its earlier evidence, and its last failure."""
    has_selected_taxonomy = f"taxonomy = {_select_state('categorizer', 'taxonomy', 'String')}"
    is_stale_hash = "input_hash IN (SELECT stale_hash FROM units WHERE stale_hash != '')"
    return f"""
        WITH multiIf(
            u.decided_by != '', 'overridden',
            notEmpty(a.mix), 'ok',
            a.model_version != '' OR u.evidence_quality = 0, 'unclear',
            notEmpty(earlier.mix), 'stale',
            f.reason != '', 'failed',
            'pending'
        ) AS state
        SELECT {columns}
        FROM units AS u FINAL
        LEFT ANY JOIN ({build_best_answers_query(has_selected_taxonomy)}) AS a ON a.input_hash = u.input_hash
        LEFT ANY JOIN (
            {build_best_answers_query(f"{has_selected_taxonomy} AND {is_stale_hash}")}
        ) AS earlier ON earlier.input_hash = u.stale_hash
        LEFT ANY JOIN (
            SELECT input_hash, argMax(reason, sequence) AS reason FROM failures GROUP BY input_hash
        ) AS f ON f.input_hash = u.input_hash"""


def _choose_column(column: str, override_sql: str) -> str:
    return f"multiIf(state = 'overridden', {override_sql}, state = 'stale', earlier.{column}, a.{column})"


def _list_memberships(kind: str, mix: str) -> str:
    dominant = f"arraySort((name, share) -> (-share, name), mapKeys({mix}), mapValues({mix}))[1]"
    return f"""arrayFilter(
        candidate -> candidate.4 OR candidate.3 >= {MEMBERSHIP_THRESHOLD},
        arrayMap((name, share) -> ('{kind}', name, share, name = {dominant}), mapKeys({mix}), mapValues({mix}))
    )"""


_INVESTMENT_COLUMNS = f"""
    u.work_unit_id AS work_unit_id, u.partition_key AS partition_key, u.title AS title, u.epic AS epic,
    u.from_ts AS from_ts, u.to_ts AS to_ts, u.effort_days AS effort_days, u.effort_lines AS effort_lines,
    CAST(state AS String) AS status,
    {_choose_column("themes", "u.decided_themes")} AS theme_distribution,
    {_choose_column("mix", "u.decided_mix")} AS subcategory_distribution,
    u.evidence_quality AS evidence_quality, u.input_hash AS input_hash,
    CAST({_choose_column("model_version", "''")} AS String) AS model_version,
    nullIf({_choose_column("computed_at", "toDateTime64(0, 3, 'UTC')")}, toDateTime64(0, 3, 'UTC')) AS computed_at,
    multiIf(state = 'overridden', u.decided_by, state IN ('failed', 'stale'), f.reason, '') AS reason,
    u.active_days AS active_days"""

_QUOTE_COLUMNS = f"""
    u.work_unit_id AS work_unit_id, u.evidence.text AS texts, u.evidence_items AS item_ids,
    arrayMap(checksum -> indexOf(arrayMap(text -> CRC32(text), texts), checksum),
        {_choose_column("quote_checksums", "[]")}) AS line_numbers"""

MEMBERSHIP_SOURCE = _select_units(
    f"""u.work_unit_id AS work_unit_id, u.members.item_id AS item_ids,
    {_choose_column("mix", "u.decided_mix")} AS effective_mix,
    {_choose_column("themes", "u.decided_themes")} AS effective_themes"""
)

VIEWS = {
    "work_items": """
        SELECT item_id, CAST(kind AS String) AS kind, CAST(repo AS String) AS repo, title, body,
            CAST(type AS String) AS type, labels, parent, CAST(author AS String) AS author, is_bot, url,
            created_at, closed_at
        FROM items FINAL WHERE items.kind IN ('issue', 'pr', 'commit')
        UNION ALL
        SELECT member.item_id, member.kind, member.repo, '', '', '', [], '', '', false, '', NULL, NULL
        FROM units FINAL ARRAY JOIN unsynced AS member
        WHERE member.item_id NOT IN (SELECT item_id FROM items FINAL WHERE kind != 'commit')""",
    "work_unit_items": """
        SELECT work_unit_id, member.item_id AS item_id, CAST(member.kind AS String) AS kind,
            CAST(member.repo AS String) AS repo
        FROM units FINAL ARRAY JOIN members AS member""",
    "work_unit_links": """
        SELECT work_unit_id, link.from_id AS from_id, CAST(link.reason AS String) AS reason, link.to_id AS to_id
        FROM units FINAL ARRAY JOIN links AS link""",
    "work_unit_effort": """
        SELECT work_unit_id, e.day AS day, CAST(e.repo AS String) AS repo, CAST(e.author AS String) AS author,
            e.is_bot AS is_bot, e.days AS effort_days, e.lines AS effort_lines,
            CAST(e.role AS String) AS role, e.active_days AS active_days
        FROM units FINAL ARRAY JOIN effort AS e""",
    "work_unit_investments": _select_units(_INVESTMENT_COLUMNS),
    "work_unit_quotes": f"""
        SELECT work_unit_id, item_ids[line_number] AS item_id, texts[line_number] AS quote
        FROM ({_select_units(_QUOTE_COLUMNS)})
        ARRAY JOIN arrayFilter(number -> number > 0, line_numbers) AS line_number""",
    "work_unit_membership": f"""
        SELECT arrayJoin(item_ids) AS item_id, work_unit_id, entry.1 AS category_kind, entry.2 AS category,
            entry.3 AS weight, CAST(entry.4 AS Bool) AS is_dominant
        FROM membership
        ARRAY JOIN arrayConcat(
            {_list_memberships("theme", "themes")}, {_list_memberships("subcategory", "mix")}
        ) AS entry
        WHERE generation = {_select_state("membership", "generation", "UInt64")}""",
    "llm_usage": "SELECT run_id, model, requests, input_tokens, output_tokens, updated_at FROM usage FINAL",
    "work_sources": """
        SELECT source, synced_at, notes, error
        FROM (SELECT name AS source FROM choices FINAL WHERE kind = 'source' AND value != '') AS registered
        LEFT ANY JOIN (SELECT * FROM syncs FINAL) AS synced USING source""",
}
