"""Selection of training commits, and fine-tuning on them."""

import random
from itertools import product

from materialize_pipeline.categorize.local.adaptation import MAX_SAMPLED_COMMITS, select_training_ids, train_adaptation
from materialize_pipeline.categorize.local.categorizer import LocalCategorizer
from materialize_pipeline.domain.items import Item
from materialize_pipeline.domain.taxonomy import sum_by_theme
from materialize_pipeline.settings import Settings
from materialize_pipeline_tests.support.local_categorizer import categorize_lines

NOUN_PHRASES = [" ".join(words) for words in product(["cart", "order", "price", "user", "invoice", "tax"], repeat=3)]


def make_dated_ids(count):
    return [(timestamp, f"acme/shop@{timestamp:040x}") for timestamp in range(count)]


def make_commits(*prefixes, **fields):
    titles = [f"{prefix} {phrase}" for phrase in NOUN_PHRASES for prefix in prefixes]
    return [Item(id=f"acme/shop@{index}", kind="commit", title=title, **fields) for index, title in enumerate(titles)]


def predict_share(title, theme, adaptation=""):
    mix = categorize_lines(title, categorizer=LocalCategorizer(Settings(), adaptation)).mix
    return sum_by_theme(mix).get(theme, 0)


def test_training_ids_change_only_when_the_commit_count_doubles():
    ids_by_count = {count: select_training_ids(make_dated_ids(count)) for count in range(0, 9000, 64)}
    change_counts = [count for count, ids in ids_by_count.items() if count and ids != ids_by_count[count - 64]]
    assert change_counts == [512, 1024, 2048, 4096, 8192]
    assert (len(ids_by_count[0]), len(ids_by_count[max(ids_by_count)])) == (0, MAX_SAMPLED_COMMITS)


def test_training_ids_ignore_order_issues_and_pull_requests():
    dated_ids = [*make_dated_ids(5000), (1, "PAY-1"), (2, "acme/shop#2")]
    random.Random(0).shuffle(dated_ids)
    assert select_training_ids(dated_ids) == select_training_ids(make_dated_ids(5000))


def test_adaptation_learns_vocabulary_from_prefixed_commits():
    adaptation = train_adaptation(make_commits("feat: zorble", "refactor: quux", "fix: blick"))
    for title, theme in [("Zorble the basket", "feature_delivery"), ("Quux the basket", "maintenance")]:
        assert predict_share(title, theme, adaptation) > max(0.5, predict_share(title, theme) + 0.2)
    assert predict_share("Zorble", "feature_delivery") == 0 < predict_share("Zorble", "feature_delivery", adaptation)


def test_adaptation_does_not_learn_class_priors():
    adaptation = train_adaptation(make_commits("fix: change"))
    assert adaptation
    title = "Change the order page"
    assert predict_share(title, "quality", adaptation) < predict_share(title, "quality") + 0.1


def test_adaptation_does_not_depend_on_item_order():
    commits = make_commits("feat: zorble", "fix: blick")
    assert train_adaptation(commits) == train_adaptation(commits[::-1]) != ""


def test_adaptation_is_empty_with_too_few_prefixed_human_commits():
    assert train_adaptation(make_commits("feat: zorble")[:99] + make_commits("Zorble")) == ""
    assert train_adaptation(make_commits("feat: zorble", is_bot=True)) == ""
