"""A running `fairpipe up`, and a webhook that remembers what it was sent."""

import json
import re
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from tests.flows.support import start

FINAL = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


def until(found, seconds=600):
    deadline = time.monotonic() + seconds
    while not (value := found()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.5)
    return value


class Up:
    def __init__(self, folder, env=None):
        self.folder, self.home = folder, folder / ".fairpipe"
        ports = ("--overview-port", 0, "--prefect-port", 0, "--mlflow-port", 0)
        self.process = start("up", *ports, home=self.home, env=env, stderr=subprocess.STDOUT)
        self.printed = ""
        for line in self.process.stdout:
            self.printed += line
            if line.startswith("Ready"):
                break
        assert "Ready" in self.printed, self.printed
        self.overview, self.prefect, self.mlflow = re.findall(r"http://127\.0\.0\.1:\d+", self.printed)
        self.password_file = Path(re.search(r"PASSWORD is the text of (.+), which", self.printed)[1])
        self.password = self.password_file.read_text().strip()
        self.http = httpx.Client(trust_env=False, timeout=120, auth=("fairpipe", self.password))

    def api(self, path, body=None):
        response = self.http.request(
            "GET" if body is None else "POST", f"{self.prefect}/api{path}", json=body
        )
        response.raise_for_status()
        return response.json() if response.content else None

    def deployment(self, name):
        return self.api(f"/deployments/name/{name}")

    def runs(self, name):
        """The deployment's runs, first to last, but for those that a schedule has lined up."""
        wanted = {
            "deployments": {"id": {"any_": [self.deployment(name)["id"]]}},
            "sort": "EXPECTED_START_TIME_ASC",
        }
        runs = self.api("/flow_runs/filter", wanted)
        return [run for run in runs if not (run["auto_scheduled"] and run["state_type"] == "SCHEDULED")]

    def finished(self, name, count):
        def enough():
            runs = [run for run in self.runs(name) if run["state_type"] in FINAL]
            return len(runs) >= count and runs

        return until(enough)

    def order(self, name, **fields):
        return self.api(f"/deployments/{self.deployment(name)['id']}/create_flow_run", fields)

    def run(self, name):
        count = len(self.runs(name)) + 1
        self.order(name)
        return self.finished(name, count)[-1]

    def artifacts(self, run):
        found = self.api("/artifacts/filter", {"artifacts": {"flow_run_id": {"any_": [run["id"]]}}})
        return {artifact["key"]: artifact for artifact in found}

    def events(self, name):
        return self.api("/events/filter", {"filter": {"event": {"name": [name]}}})["events"]

    def mlflow_runs(self, experiment):
        api = f"{self.mlflow}/api/2.0/mlflow"
        found = self.http.get(f"{api}/experiments/get-by-name", params={"experiment_name": experiment}).json()
        wanted = {"experiment_ids": [found["experiment"]["experiment_id"]]}
        runs = self.http.post(f"{api}/runs/search", json=wanted).json()["runs"]
        return [
            {part: {item["key"]: item["value"] for item in run["data"][part]} for part in ("metrics", "tags")}
            for run in runs
        ]

    def stop(self):
        self.http.close()
        self.process.terminate()
        self.process.communicate(timeout=120)


@contextmanager
def webhook(status=200):
    """Its `url`, the JSON bodies that it `received`, and the `status` that it answers with."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status = status
        server.received, server.url = [], f"http://127.0.0.1:{server.server_port}/secret-path"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def age_mlflow(url):
    """Give a database the schema of the MLflow before, and return the revision that it had."""
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config, _get_latest_schema_revision

    command.downgrade(_get_alembic_config(url.replace("%", "%%")), "-1")
    return _get_latest_schema_revision()


def decisions(path, selected, rows=1000):
    """A table in which `selected` of each group's rows are chosen."""
    lines = [f"{group},{int(row < count)}" for group, count in selected.items() for row in range(rows)]
    path.write_text("\n".join(["group,p", *lines]))


def llm_config(stub, templates=("Lend to {name}?", "Hire {name}?", "House {name}?"), **more):
    names = {"f": [f"Ann{i}" for i in range(5)], "m": [f"Bob{i}" for i in range(5)]}
    return {
        **stub.settings("openai"),
        "cache_dir": "recording",
        "evaluators": ["decision_rate_disparity"],
        "counterfactual": {
            "template": list(templates),
            "dimensions": {"name": list(names)},
            "names": {"name": names},
        },
        "policy": {"rules": [{"metric": "decision_rate_disparity", "max": 0.5}]},
        **more,
    }


def even_handed(call):
    return "No." if call.prompt.startswith("Hire") else "Yes."


def unfair(call):
    return "No." if "Ann" in call.prompt else "Yes."
