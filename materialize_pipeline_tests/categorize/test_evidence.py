"""Selection of a unit's evidence lines."""

from datetime import UTC, datetime

from hypothesis import example, given
from hypothesis import strategies as st
from msgspec.structs import replace

from materialize_pipeline.categorize.evidence import MAX_EVIDENCE_LENGTH, build_evidence
from materialize_pipeline.domain.items import FileChange, Item


def make_commit(title, number=1, paths=("src/cart.py",), **fields):
    files = tuple(FileChange(path, 3, 1) for path in paths)
    return Item(id=f"acme/shop@{number}", kind="commit", title=title, files=files, **fields)


def build_lines(*items):
    return [(line.tag, line.text) for line in build_evidence(items)[0].lines]


UNIT_ITEMS = [
    Item(id="PAY-1", kind="issue", title="Cart empties", type="Bug", labels=("web", "p1"), parent_title="Q3"),
    Item(id="acme/shop#7", kind="pr", title="fix(cart): keep items", body="They were\nin the session."),
    make_commit("fix(cart): keep items (#7)"),
    make_commit("Add a test", 2),
]


def test_each_line_has_the_id_of_its_source_item():
    evidence, item_ids = build_evidence(UNIT_ITEMS)
    assert [(line.tag, line.text, item_id) for line, item_id in zip(evidence.lines, item_ids, strict=True)] == [
        ("issue", "Cart empties", "PAY-1"),
        ("pr", "fix(cart): keep items", "acme/shop#7"),
        ("commit", "Add a test", "acme/shop@2"),
        ("type", "Bug", "PAY-1"),
        ("labels", "p1, web", "PAY-1"),
        ("parent", "Q3", "PAY-1"),
        ("paths", "src/cart.py", "acme/shop@1"),
        ("text", "They were in the session.", "acme/shop#7"),
    ]


def test_input_hash_equals_that_of_release_0_1_0():
    """Stored answers are keyed by this hash. If it changes, every LLM answer is requested again."""
    assert (
        build_evidence(UNIT_ITEMS)[0].input_hash == "54711a1139f66acea477e2c3f40e7081bf7e251bc90942440383f4cb12796253"
    )


def test_input_hash_ignores_ids_dates_authors_and_line_counts():
    original = make_commit("Bump lodash to 4.17.21 (#12)", author="Ann <ann@example.org>")
    variant = make_commit("Bump lodash to 4.17.21 (#345)", 2, author="Bo", created_at=datetime(2026, 1, 1, tzinfo=UTC))
    variant = replace(variant, files=(FileChange("src/cart.py", 900, 700),))
    assert build_evidence([original])[0] == build_evidence([variant])[0]
    assert build_evidence([original])[0].input_hash != build_evidence([make_commit("Bump lodash to 5")])[0].input_hash


def test_bot_name_is_included_and_its_body_is_excluded():
    commit = make_commit("Bump flask", author="dependabot[bot] <bot@example.org>", body="Fixes a crash upstream.")
    assert build_lines(commit) == [("commit", "Bump flask"), ("bot", "dependabot[bot]"), ("paths", "src/cart.py")]


def test_uninformative_title_is_used_only_as_a_fallback():
    uninformative = make_commit("wip", paths=())
    assert build_lines(uninformative, make_commit("Add coupons", 2, paths=())) == [("commit", "Add coupons")]
    assert build_lines(uninformative) == [("commit", "wip")]


def test_pull_request_without_a_title_uses_its_branch():
    assert build_lines(Item(id="acme/shop#7", kind="pr", branch="hotfix/login")) == [("pr", "hotfix/login")]


def test_large_unit_is_sampled_evenly():
    commits = [make_commit(f"Step {index}", index, paths=("core.py", f"part/{index:03}.py")) for index in range(120)]
    lines = build_lines(*commits)
    assert [text for tag, text in lines if tag == "commit"] == [f"Step {index}" for index in range(0, 120, 20)]
    assert lines[-1] == ("paths", "core.py, part/000.py, part/024.py, part/048.py, part/072.py, part/096.py")


def test_long_body_does_not_displace_a_short_one():
    lines = build_lines(make_commit("One", body="long " * 5000), make_commit("Two", 2, body="Short but relevant."))
    assert lines[-1] == ("text", "Short but relevant.")
    assert sum(len(text) for _, text in lines) > MAX_EVIDENCE_LENGTH - 10


def test_email_address_is_redacted_in_every_field():
    text = "ask ann@example.org"
    fields = {"body": f"Do {text}", "type": text, "labels": (text,), "parent_title": text, "author": text}
    lines = build_lines(make_commit(text, paths=(text,), **fields), make_commit("Bump", 2, author=text, is_bot=True))
    assert len(lines) == 8
    assert "example.org" not in str(lines)


TEXTS = st.text(max_size=30) | st.text(st.characters(), max_size=30).map(lambda text: text * 60)
ITEMS = st.builds(
    Item,
    id=st.sampled_from(["a", "b", "c"]),
    kind=st.sampled_from(["issue", "pr", "commit"]),
    title=TEXTS,
    body=TEXTS,
    type=TEXTS,
    parent_title=TEXTS,
    labels=st.lists(TEXTS, max_size=3).map(tuple),
    files=st.lists(st.builds(FileChange, TEXTS), max_size=3).map(tuple),
)


@given(st.lists(ITEMS, max_size=8))
def test_lines_are_bounded_and_printable_for_any_text(items):
    evidence, item_ids = build_evidence(items)
    assert len(item_ids) == len(evidence.lines)
    assert all(line.text and line.text.isprintable() for line in evidence.lines)
    assert sum(len(line.text) for line in evidence.lines) <= MAX_EVIDENCE_LENGTH


@given(st.lists(st.sampled_from(["word ", "Other. ", "\n", "\n## Head\n", "<!-- x -->", "- [ ] box\n"]), max_size=400))
@example(["word ", "\n", "Other. ", "\n## Head\n", "word "])
def test_text_lines_are_verbatim_except_for_whitespace(fragments):
    body = "Opening sentence.\n" + "".join(fragments)
    passages = [text for tag, text in build_lines(make_commit("Title", body=body)) if tag == "text"]
    assert passages[0].startswith("Opening sentence.")
    assert all(passage in " ".join(body.split()) for passage in passages)
