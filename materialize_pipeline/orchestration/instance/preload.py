"""Prepares the fork server, from which each run's process is forked. Nothing else imports this module."""

import gc
from importlib import import_module

# Importing these is most of a small run's time. None of them reads settings or opens a store.
_MODULES = [
    "dagster._grpc.impl",
    "materialize_pipeline.orchestration.defs",
    "materialize_pipeline.orchestration.storage",
    "materialize_pipeline.categorize.llm.client",
    "openai.resources.chat",
    "pyarrow",
]

gc.set_threshold(100_000)  # Imports and bulk reads allocate many objects and few reference cycles.
for module_name in _MODULES:
    import_module(module_name)
gc.freeze()  # A collection in a run would otherwise visit, and so copy, every inherited page.
