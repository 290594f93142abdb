from materialize_pipeline.orchestration.instance.cron import is_valid_cron


def test_cron_expression_needs_five_valid_fields():
    assert is_valid_cron("0 * * * *")
    assert not any(map(is_valid_cron, ["hourly", "0 * * *", "61 * * * *"]))
