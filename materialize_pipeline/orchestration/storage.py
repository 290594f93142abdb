"""The import path of the storage class in dagster.yaml."""

from materialize_pipeline.orchestration.instance.storage import PipelineStorage

__all__ = ["PipelineStorage"]
