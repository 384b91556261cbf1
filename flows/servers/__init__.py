"""Starting and reaching Prefect and MLflow: for one audit, and for `fairpipe up`."""
