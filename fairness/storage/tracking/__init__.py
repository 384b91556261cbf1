"""An audit as an MLflow run."""
