"""Opens the home's Dagster instance in this process."""

import dagster as dg
from dagster._core.instance.ref import InstanceRef

from materialize_pipeline.orchestration.home import prepare_dagster_home
from materialize_pipeline.orchestration.instance.storage import PipelineStorage
from materialize_pipeline.settings import Settings


def open_instance(settings: Settings, postgres_url: str) -> dg.DagsterInstance:
    """Open the instance with its storage on `postgres_url`. The caller closes it, for example in a `with` statement.

    The URL overrides dagster.yaml in memory only. Dagster stores no `InstanceRef` with a run or an event.
    """
    storage = {
        "module": PipelineStorage.__module__,
        "class": PipelineStorage.__name__,
        "config": {"postgres_url": postgres_url},
    }
    reference = InstanceRef.from_dir(str(prepare_dagster_home(settings)), overrides={"storage": {"custom": storage}})
    return dg.DagsterInstance.from_ref(reference)
