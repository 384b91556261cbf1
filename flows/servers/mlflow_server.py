"""MLflow's server on the workspace's database. Run it as a module, with HOST and PORT."""

import sys

from fairpipe.fairness.workspace import setting_up, workspace


def main() -> None:
    from mlflow import MlflowClient
    from mlflow.cli import cli

    host, port = sys.argv[1:]
    database = workspace() / "mlflow.db"
    # Audits that run without this server create the same database, and must not race it.
    with setting_up(database):
        MlflowClient(f"sqlite:///{database}")
    store = ["--backend-store-uri", f"sqlite:///{database}"]
    artifacts = [
        "--no-serve-artifacts",
        "--default-artifact-root",
        (workspace() / "mlflow-artifacts").as_uri(),
    ]
    cli(["server", "--host", host, "--port", port, "--workers", "1", *store, *artifacts])


if __name__ == "__main__":
    main()
