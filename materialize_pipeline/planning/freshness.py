"""Whether each derived dataset is current: its marker stores the digest of the inputs that it was built from."""

from materialize_pipeline.categorize.evidence import EVIDENCE_VERSION
from materialize_pipeline.categorize.local.version import get_local_version
from materialize_pipeline.domain.digests import compute_digest
from materialize_pipeline.effort.model import EFFORT_MODEL_VERSION
from materialize_pipeline.graph.node import NODE_VERSION
from materialize_pipeline.settings import GraphSettings, Settings, get_taxonomy
from materialize_pipeline.stores import Stores
from materialize_pipeline.warehouse.items import get_graph_input_versions
from materialize_pipeline.warehouse.membership import hash_membership_inputs
from materialize_pipeline.warehouse.state import AdaptationState, GraphMarker, MembershipMarker


def hash_node_config(graph_settings: GraphSettings) -> str:
    return compute_digest((NODE_VERSION, graph_settings))


def hash_graph_config(settings: Settings) -> str:
    taxonomy_digest = get_taxonomy(settings).digest
    versions = EVIDENCE_VERSION, EFFORT_MODEL_VERSION
    return compute_digest((hash_node_config(settings.graph), versions, settings.rules, taxonomy_digest))


def hash_graph_inputs(stores: Stores) -> str:
    return compute_digest((get_graph_input_versions(stores.warehouse), hash_graph_config(stores.settings)))


def hash_adaptation_inputs(stores: Stores) -> str:
    return compute_digest((GraphMarker.read(stores.warehouse).inputs, get_local_version(stores.settings, "")))


def is_graph_current(stores: Stores) -> bool:
    return GraphMarker.read(stores.warehouse).inputs == hash_graph_inputs(stores)


def is_adaptation_current(stores: Stores) -> bool:
    if stores.settings.model or not stores.settings.local.adapt:
        return True
    return AdaptationState.read(stores.warehouse).graph_inputs == hash_adaptation_inputs(stores)


def is_membership_current(stores: Stores) -> bool:
    return MembershipMarker.read(stores.warehouse).inputs == hash_membership_inputs(stores.warehouse)
