"""Which tests `make test-fast` leaves out. It runs the rest in about a minute."""

from pathlib import Path

SERVERS = (
    "api/test_service.py",
    "cli/test_action.py",
    "deployments",
    "examples",
    "flows",
    "fairness/report/test_page.py",
    "*/test_mlflow*",
    "faults/test_tracking.py",
)
MODELS = (
    "*/test_local_models.py",
    "*/test_backends.py",
    "fairness/lm/metrics",
    "fairness/lm/test_contract.py",
    "fairness/training/test_t*.py",
    "faults/test_init.py",
    "faults/test_model_*.py",
    "fairness/lm/benchmark",
)
LONG = (
    "stress",
    "test_package.py",
    "faults/test_llm_guards.py",
    "fairness/stats/test_intervals.py",
    "fairness/training/test_validation.py",
)
FIXTURES = {"stub", "shared_data"}
"""A test that uses one of these needs a server, or the public data."""


def is_left_out(path):
    """These are not even imported, since torch and Prefect take seconds."""
    inside = Path(path).is_relative_to(tests := Path(__file__).parent)
    return inside and any(Path(path).relative_to(tests).match(one) for one in (*SERVERS, *MODELS, *LONG))


def is_fast(item):
    return not (FIXTURES & set(item.fixturenames) or item.get_closest_marker("slow"))
