"""`fairpipe up --test-alert`: one alert to each target, which leaves no trace in any audit's state."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from fairpipe.fairness.core.errors import ConfigError, listed
from fairpipe.fairness.monitoring.alerts.message import Alert
from fairpipe.fairness.monitoring.alerts.outbox import AlertError
from fairpipe.fairness.monitoring.declarations import is_url, load_audits
from fairpipe.fairness.monitoring.watch import TEST
from fairpipe.flows.launch import quietly_connected
from fairpipe.flows.servers.connection import prefect_home


def send_test_alerts(file: Path | None, show: Callable[[str], None]) -> None:
    """Say what happened to each, and raise if any did not arrive."""
    audits_of: dict[str, list[str]] = {}
    names: dict[str, str] = {}
    for name, audit in load_audits(file).items():
        for place, target in enumerate(audit.notify or (), 1):
            audits_of.setdefault(target, []).append(name)
            names.setdefault(target, f"target {place} of {name}, a URL" if is_url(target) else target)
    if not audits_of:
        raise ConfigError(f"no audit has a target. Add an audit and 'notify' to {file or 'audits.yml'}.")
    failed = 0
    # Only a block needs a server: that of a running `up`, or else a temporary one on its database.
    has_blocks = any(not (is_url(target) or target.startswith("$")) for target in audits_of)
    with prefect_home(), quietly_connected(has_blocks):
        from fairpipe.flows.alerts.sending import send

        for target, audits in audits_of.items():
            try:
                send(target, _test_alert(audits), once=True)
                show(f"sent    {names[target]}")
            except AlertError as error:
                failed += 1
                show(f"FAILED  {names[target]}: {error}")
    if failed:
        raise AlertError(f"{failed} of {len(audits_of)} targets did not get the test alert.")


def _test_alert(audits: list[str]) -> Alert:
    message = f"This is a test, and nothing is wrong. The alerts of {listed(audits)} arrive here."
    now = datetime.now(UTC)
    return Alert(audit=audits[0], event=TEST, events=(TEST,), kind="test", time=now, message=message)
