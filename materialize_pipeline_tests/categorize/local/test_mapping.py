"""The local categorizer with a custom taxonomy."""

import pytest

from materialize_pipeline.categorize.local.categorizer import LocalCategorizer
from materialize_pipeline.categorize.local.version import get_local_version
from materialize_pipeline.errors import InputError
from materialize_pipeline.settings import LocalSettings, Settings
from materialize_pipeline_tests.support.local_categorizer import CUSTOM_MAPPING, CUSTOM_TAXONOMY, categorize_lines


def test_custom_taxonomy_is_answered_through_its_mapping():
    categorizer = LocalCategorizer(Settings(taxonomy=CUSTOM_TAXONOMY, local=LocalSettings(mapping=CUSTOM_MAPPING)))
    titles = "feat: refunds", "fix: totals", "test: totals", "docs: totals", "ci: cache", "Rotate API keys"
    mixes = [categorize_lines(title, categorizer=categorizer).mix for title in titles]
    assert mixes == [{"product.new": 1}, {"support.bugs": 1}, {"support.other": 1}, {"support.docs": 1}, {}, {}]


def test_identical_names_need_no_mapping():
    taxonomy = {"feature_delivery": {"all": ""}, "support": {"bugfix": "", "maintenance": ""}}
    categorizer = LocalCategorizer(Settings(taxonomy=taxonomy))
    assert categorize_lines("docs: totals", categorizer=categorizer).mix == {"support.maintenance": 1}


@pytest.mark.parametrize(
    ("mapping", "message"),
    [({}, "needs an LLM or a mapping"), ({"bugz": "bugs"}, "`bugz` is not"), ({"quality": "support"}, "names several")],
)
def test_custom_taxonomy_without_a_valid_mapping_is_rejected(mapping, message):
    with pytest.raises(InputError, match=message):
        get_local_version(Settings(taxonomy=CUSTOM_TAXONOMY, local=LocalSettings(mapping=mapping)), "")
