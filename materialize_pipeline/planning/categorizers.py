"""The configured categorizer, and the stored answers that it reuses."""

from materialize_pipeline.categorize.llm.version import get_llm_version
from materialize_pipeline.categorize.local.version import get_local_version
from materialize_pipeline.domain.digests import compute_digest
from materialize_pipeline.settings import get_taxonomy
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.answers import AnswerFilter
from materialize_pipeline.warehouse.state import AdaptationState


def read_adaptation(stores: Stores) -> str:
    """Return the local categorizer's adapted weights, or "" if adaptation is off."""
    return AdaptationState.read(stores.warehouse).text if stores.settings.local.adapt else ""


def build_answer_filter(stores: Stores, forced_run_id: str = "", adaptation: str | None = None) -> AnswerFilter:
    """`adaptation` defaults to the stored one."""
    settings = stores.settings
    if settings.model:
        model_version = get_llm_version(settings)
    else:
        adaptation = read_adaptation(stores) if adaptation is None else adaptation
        model_version = get_local_version(settings, compute_digest(adaptation) if adaptation else "")
    return AnswerFilter(model_version, bool(settings.model), get_taxonomy(settings).digest, forced_run_id)
