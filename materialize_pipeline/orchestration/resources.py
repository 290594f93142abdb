"""The resources that assets and checks receive, apart from the cache."""

from collections.abc import Callable

import dagster as dg

from materialize_pipeline.orchestration.failures import simplify_errors
from materialize_pipeline.progress import Progress
from materialize_pipeline.stores import Stores

type StoresFactory = Callable[[], Stores]

# Dagster does not resolve `type` aliases.
StoresResource = dg.ResourceParam[Stores]
ProgressResource = dg.ResourceParam[Progress]


def build_stores_resource(open_stores: StoresFactory) -> dg.ResourceDefinition:
    """The resource has no config, so that the stores' URLs stay out of stored runs."""

    @dg.resource(description="Postgres and ClickHouse, as the environment and materialize.toml name them.")
    def stores() -> Stores:
        with simplify_errors():
            return open_stores()

    return stores
