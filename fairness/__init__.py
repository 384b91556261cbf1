"""All the logic, as plain functions and small classes. Internal; never imports Prefect."""
