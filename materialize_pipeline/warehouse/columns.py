"""The name, type and meaning of each column of the views that assets materialize."""

_TIME = "Nullable(DateTime64(3, 'UTC'))"
_MIX = "Map(String, Float64)"
_UNIT = ("work_unit_id", "String", "The id of the unit's earliest issue, else pull request, else commit.")
_DAYS = ("effort_days", "Float64", "Days of work: logged, or else estimated from the size of the changes.")
_ACTIVE_DAYS = ("active_days", "Float64", "Each person's day with a commit counts 1, split equally among its units.")
_LINES = ("effort_lines", "UInt64", "Added plus deleted, without lock files, vendored, generated and binary files.")

COLUMNS = {
    "work_items": [
        ("item_id", "String", "PAY-12, acme/shop#7 or acme/shop@<sha>."),
        ("kind", "String", "issue, pr or commit."),
        ("repo", "String", "Empty for a tracker's issues."),
        ("title", "String", "For a commit, the first line of its message."),
        ("body", "String", "The rest of the text."),
        ("type", "String", "The issue type."),
        ("labels", "Array(String)", "As the source names them."),
        ("parent", "String", "The parent issue or epic."),
        ("author", "String", "As the source names them."),
        ("is_bot", "Bool", "Whether a bot wrote it."),
        ("url", "String", "Where it is known."),
        ("created_at", _TIME, "For a commit, the author's date."),
        ("closed_at", _TIME, "When it was merged or resolved."),
    ],
    "work_unit_effort": [
        _UNIT,
        ("day", "Date32", "The author's local date."),
        ("repo", "String", "Where the work was done."),
        ("author", "String", "One name for each person."),
        ("is_bot", "Bool", "Bots and undirected coding agents earn no days."),
        _DAYS,
        _LINES,
        ("role", "String", "author, co_author, reviewer or worklog."),
        _ACTIVE_DAYS,
    ],
    "work_unit_investments": [
        _UNIT,
        ("partition_key", "String", "The unit's current partition."),
        ("title", "String", "The title of its first item that has one."),
        ("epic", "String", "The top of its chain of parents."),
        ("from_ts", _TIME, "Its first activity."),
        ("to_ts", _TIME, "Its last activity."),
        _DAYS,
        _LINES,
        ("status", "String", "ok, overridden or stale; or, with no mix, unclear, pending or failed."),
        ("theme_distribution", _MIX, "Sums to 1, with keys like quality."),
        ("subcategory_distribution", _MIX, "Sums to 1, with keys like quality.bugfix."),
        ("evidence_quality", "Float64", "From 0 to 1: how much text there is, from how many kinds of item."),
        ("input_hash", "String", "The SHA-256 of its evidence."),
        ("model_version", "String", "The categorizer that answered."),
        ("computed_at", _TIME, "When it answered."),
        ("reason", "String", "Why it failed, or which override or rule decided it."),
        _ACTIVE_DAYS,
    ],
    "work_unit_membership": [
        ("item_id", "String", "An item of a unit that has a mix."),
        _UNIT,
        ("category_kind", "String", "theme or subcategory."),
        ("category", "String", "Each of weight 0.2 or more, and always the dominant one."),
        ("weight", "Float64", "Its share of the unit's mix."),
        ("is_dominant", "Bool", "A tie goes to the first by name."),
    ],
}
