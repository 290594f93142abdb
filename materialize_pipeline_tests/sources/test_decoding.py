import json

from hypothesis import given
from hypothesis import strategies as st

from materialize_pipeline.sources.decoding import measure_json_depth

STRINGS = st.text('[]{}"\\/\nbnxé')
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | STRINGS, lambda children: st.lists(children) | st.dictionaries(STRINGS, children)
)


def compute_depth(value):
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(compute_depth, value.values() if isinstance(value, dict) else value), default=0)


@given(value=JSON_VALUES, ensure_ascii=st.booleans())
def test_depth_ignores_brackets_and_escapes_in_strings(value, ensure_ascii):
    assert measure_json_depth(json.dumps(value, ensure_ascii=ensure_ascii).encode()) == compute_depth(value)
