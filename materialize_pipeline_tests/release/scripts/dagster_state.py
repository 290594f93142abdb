"""Print the runs, events and partitions of the Dagster instance at DAGSTER_HOME, as JSON."""

import json

import dagster as dg

from materialize_pipeline import definitions

INVESTMENTS = dg.AssetKey("work_unit_investments")

[defs] = [value for value in vars(definitions).values() if isinstance(value, dg.Definitions)]
partitions_def = defs.resolve_assets_def(INVESTMENTS).partitions_def

with dg.DagsterInstance.get() as instance:
    partition_keys = partitions_def.get_partition_keys(dynamic_partitions_store=instance)
    statuses = instance.get_status_by_partition(INVESTMENTS, partition_keys, partitions_def)
    runs = {
        run.run_id: {
            "job": run.job_name,
            "status": run.status.value,
            "event_count": len(instance.all_logs(run.run_id)),
            # Re-executing a stored run needs its job, and a config that the job still accepts.
            "is_config_valid": bool(dg.validate_run_config(defs.resolve_job_def(run.job_name), run.run_config)),
        }
        for run in instance.get_runs()
    }
    partitions = [[key, statuses[key] and statuses[key].value] for key in partition_keys]
    print(json.dumps({"runs": runs, "partitions": partitions}))
