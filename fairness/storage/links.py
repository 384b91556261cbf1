"""The addresses of runs in Prefect's and MLflow's web apps. None holds a server's credentials."""

from urllib.parse import urlsplit


def prefect_run_url(server: str, run_id: object) -> str:
    """`server` is the address of the app or of its API. Without `/v2`, a path opens the old app.

    >>> prefect_run_url("http://127.0.0.1:4200/api", "7")
    'http://127.0.0.1:4200/v2/runs/flow-run/7'
    """
    return f"{_prefect_app(server)}/runs/flow-run/{run_id}"


def prefect_deployment_url(server: str, deployment_id: object) -> str:
    return f"{_prefect_app(server)}/deployments/deployment/{deployment_id}"


def _prefect_app(server: str) -> str:
    base = _public(server).removesuffix("/api").removesuffix("/v2")
    in_the_cloud = (urlsplit(base).hostname or "").endswith(".prefect.cloud")
    return base if in_the_cloud else f"{base}/v2"


def mlflow_run_url(server: str, run_id: str, experiment_id: str | None = None, file: str = "") -> str:
    """A run's page, or that of one of its files, which needs the experiment.

    >>> mlflow_run_url("http://me:secret@127.0.0.1:5000/", "7")
    'http://127.0.0.1:5000/#/runs/7?workflowType=machine_learning'
    """
    return f"{_public(server)}/{mlflow_route(run_id, experiment_id, file)}"


def mlflow_route(run_id: str, experiment_id: str | None, file: str) -> str:
    """The same page, as a link from within MLflow's app."""
    run = f"experiments/{experiment_id}/runs/{run_id}" if experiment_id else f"runs/{run_id}"
    return f"#/{run}{file and f'/artifacts/{file}'}?workflowType=machine_learning"


def _public(server: str) -> str:
    parts = urlsplit(server)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
