"""The LLM's model version. Answers are reused while it is unchanged."""

from materialize_pipeline.categorize.llm.prompt import (
    build_answer_schema,
    build_instructions,
    build_model_parameters,
    format_evidence,
)
from materialize_pipeline.domain.answers import Evidence, EvidenceLine
from materialize_pipeline.domain.model_versions import build_model_version
from materialize_pipeline.domain.taxonomy import Taxonomy
from materialize_pipeline.settings import Settings, get_taxonomy


def get_llm_version(settings: Settings) -> str:
    """Hash the model parameters and the prompt. Packing, transport and the order of the taxonomy are excluded."""
    taxonomy = Taxonomy(dict(sorted(get_taxonomy(settings).descriptions.items())))
    configuration = [
        build_model_parameters(settings),
        build_instructions(taxonomy),
        build_answer_schema(taxonomy, max_units=1),
        format_evidence([Evidence((EvidenceLine("text", ""),), "")] * 2),
    ]
    return build_model_version(str(settings.model), configuration)
