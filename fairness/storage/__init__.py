"""What is kept: cached artifacts, output folders and MLflow runs."""
