"""Drives Dagster's UI through a Playwright page."""

import json


def launch_backfill(page, selection, config):
    """Use the Materialize dialog of `work_unit_investments`. `selection` is the label of a button, such as "All"."""
    page.get_by_role("button", name="Materialize").first.click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("button", name=selection, exact=True).click()
    dialog.get_by_text("Config", exact=True).click()
    dialog.get_by_role("button", name="Add config").click()
    page.locator(".CodeMirror").click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.insert_text(json.dumps({"ops": {"work_unit_investments": {"config": config}}}))
    page.get_by_role("button", name="Save config").click()
    with page.expect_response(lambda response: "op=Launch" in response.url and "Launchpad" not in response.url):
        page.get_by_role("button", name="Launch").click()
