"""Running the LLM flows for a command. What can be checked cheaply is, before any server starts."""

from pathlib import Path
from typing import Any

from fairpipe.fairness.llm.live import require_live
from fairpipe.fairness.report.model import Report
from fairpipe.flows import llm_audits
from fairpipe.flows.launch import launch
from fairpipe.flows.llm_request import check_llm_request
from fairpipe.flows.llm_workflow import dry_run_report


def launch_llm_eval(
    config: Path, options: dict[str, Any], outputs: dict[str, Any], *, server: bool, dry_run: bool = False
) -> Report:
    planned = dry_run_report(check_llm_request(config, **options))
    return (
        planned
        if dry_run
        else launch(llm_audits.llm_eval, {"config": config, **options, **outputs}, server=server)
    )


def launch_record(config: Path, *, refresh: bool, server: bool, dry_run: bool) -> Report:
    request = check_llm_request(config)
    planned = dry_run_report(request, refresh)
    if dry_run:
        return planned
    if isinstance(calls := planned.sections[0].rows[0]["calls"], int) and calls:
        require_live(request.config.model, calls)
    return launch(llm_audits.record, {"config": config, "refresh": refresh}, server=server)
