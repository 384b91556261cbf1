"""What a person does in Prefect's and MLflow's web apps, under a running `fairpipe up`."""

import os
from pathlib import Path


def shoot(page, name):
    if folder := os.environ.get("FAIRPIPE_SCREENSHOTS"):
        page.wait_for_timeout(3000)
        page.screenshot(path=Path(folder) / f"{name}.png")


def sign_in_to_prefect(page, up):
    page.goto(up.prefect)
    page.locator("input[type=password]").fill(f"fairpipe:{up.password}")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Deployments").wait_for()


def field(page, label):
    """The form's label is not tied to the box of a field that has tabs."""
    named = page.locator("label", has_text=label).filter(has_not_text="_")
    return named.locator("xpath=ancestor::div[fieldset][1]").get_by_role("textbox")


def run_from_form(page, up, deployment, **typed):
    """Type into the deployment's form, submit it, and return the run once it has ended."""
    count = len(up.runs(deployment)) + 1
    page.goto(f"{up.prefect}/v2/deployments/deployment/{up.deployment(deployment)['id']}/run")
    field(page, "config").wait_for()
    for label, text in typed.items():
        field(page, label).fill(text)
    page.wait_for_timeout(1000)  # the form takes a value in after a pause
    shoot(page, "prefect-form")
    with page.expect_response(lambda response: response.url.endswith("create_flow_run")) as answer:
        page.get_by_role("button", name="Submit").click()
    assert answer.value.ok, answer.value.text()
    started = answer.value.json()["id"]
    return next(run for run in up.finished(deployment, count) if run["id"] == started)


def open_experiment(page, up, name):
    """From MLflow's first page, as in a browser that has never been there. Return the table of runs."""
    page.goto(up.mlflow)
    page.get_by_role("link", name=name, exact=True).first.click()
    page.get_by_role("gridcell").filter(has_text="0.").first.wait_for()
    shoot(page, "mlflow-runs")
    return page.locator(".ag-root")
