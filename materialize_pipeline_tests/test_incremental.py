"""Any order of syncs, edits and deletions gives the same views as one clean run on the final data."""

import pytest

from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline.warehouse.compaction import compact_tables
from materialize_pipeline_tests.support.history import History


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (0, 2, 3))])
def test_incremental_equals_from_scratch(seed, new_project, llm):
    history, model = History(seed), "m" if seed % 2 else None
    settings = f"[graph]\nmax_unit_items = {4 + 3 * seed}"
    project = new_project()
    project.configure(settings)
    for step in range(7):
        changed = history.apply_changes(12)
        if seed < 2:
            source = project.write(*changed, name=f"step-{step}.jsonl")
        else:
            source = project.write(*history.records.values())
        Pipeline().sync([source])
        if history.rng.random() < 0.7:
            project.run(model=model, max_tokens=history.rng.choice([None, 0]))
            assert project.fetch_scalar("SELECT sum(active_days) FROM work_unit_effort") == pytest.approx(
                history.count_person_days()
            )
        if step == 4:
            compact_tables(project.stores.warehouse, min_garbage=0, min_share=0)
    project.run(model=model)
    incremental = project.snapshot_views()
    assert max(llm.counts_by_evidence.values(), default=1) == 1

    clean = new_project()
    clean.configure(settings)
    clean.run(clean.write(*history.records.values()), model=model)
    assert incremental == clean.snapshot_views()
    assert len(incremental["work_unit_membership"]) > 20
