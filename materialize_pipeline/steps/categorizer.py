"""Prepares the configured categorizer: adapts it to the stored graph, and selects its answers for the views."""

from materialize_pipeline.categorize.local.adaptation import select_training_ids, train_adaptation
from materialize_pipeline.categorize.local.version import get_local_version
from materialize_pipeline.domain.digests import compute_digest
from materialize_pipeline.domain.model_versions import is_local_version
from materialize_pipeline.planning.freshness import hash_adaptation_inputs, is_adaptation_current
from materialize_pipeline.planning.planner import is_selected
from materialize_pipeline.steps.item_spool import spool_items
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.answers import AnswerFilter, get_next_sequence
from materialize_pipeline.warehouse.items import list_dated_commits
from materialize_pipeline.warehouse.state import AdaptationState, SelectedCategorizer


def adapt_local_categorizer(stores: Stores) -> None:
    """Retrain the adaptation if its training examples have changed. The caller must hold the items lock."""
    if is_adaptation_current(stores):
        return
    warehouse = stores.warehouse
    commits = list_dated_commits(warehouse)
    training_ids = select_training_ids([(commit.epoch_seconds, commit.item_id) for commit in commits])
    item_digests = {commit.item_id: commit.digest for commit in commits}
    examples_digest = compute_digest(
        ([item_digests[item_id] for item_id in training_ids], get_local_version(stores.settings, ""))
    )
    previous_state = AdaptationState.read(warehouse)
    adaptation = previous_state.text
    if examples_digest != previous_state.examples_digest:
        with spool_items(warehouse, set(training_ids)) as spool:
            examples = [item for item_id in training_ids if (item := spool.read_item(item_id))]
        adaptation = train_adaptation(examples)
    AdaptationState(hash_adaptation_inputs(stores), examples_digest, adaptation).write(warehouse)


def select_categorizer(stores: Stores, answer_filter: AnswerFilter) -> None:
    """Make the views prefer this categorizer's answers to later ones of the same kind (LLM or local)."""
    selected = SelectedCategorizer.read(stores.warehouse)
    if not is_selected(selected, answer_filter):
        selected_at = {
            model_version: sequence
            for model_version, sequence in selected.selected_at.items()
            if is_local_version(model_version) == answer_filter.is_llm
        }
        selected_at[answer_filter.model_version] = get_next_sequence(stores.warehouse)
        SelectedCategorizer(answer_filter.taxonomy, selected_at).write(stores.warehouse)
