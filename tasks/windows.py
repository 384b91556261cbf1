"""A monitor's tasks: counting by window, and following the windows to a verdict."""

from datetime import date

import pyarrow as pa

from fairpipe.fairness.core.config import Grouping, Measurement, Predictions
from fairpipe.fairness.core.pipeline_config import PipelineConfig
from fairpipe.fairness.data.opening import table_from_frame
from fairpipe.fairness.monitoring.memory import Memory
from fairpipe.fairness.monitoring.monitor import monitored
from fairpipe.fairness.predictions.counting.by_window import count_by_window
from fairpipe.fairness.predictions.counting.counts import Counts
from fairpipe.fairness.predictions.counting.windows import WindowColumn
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.store import Artifact, Output
from fairpipe.tasks.dataset import Dataset
from fairpipe.tasks.metrics import counted
from fairpipe.tasks.stage import Done, stage, step
from fairpipe.tasks.verdict import GATE_STATES


@stage
def count_windows(data: Dataset, config: PipelineConfig, memory: Memory) -> Output:
    """Reduce a table to counts by window, reading only the pieces of it that changed."""
    assert config.predictions
    asked = config.predictions, config.grouping(), config.windowing(), config.gate_policy()
    with data.reading() as table:
        counts = count_by_window(
            table, *asked, config.positive_label, lower_is_better=config.lower_is_better, scanner=memory
        )
    return Output(counts.to_arrow(), f"Counted {counts.n.sum():,.0f} rows. {memory.summary}")


@stage
def count_decided_windows(
    decided: Artifact, pooled: Artifact, data: Dataset, config: PipelineConfig, grouping: Grouping
) -> Output:
    """Reduce a model's decisions to counts by window. Those `pooled` have what is known against it."""
    with data.reading() as table:
        times = WindowColumn(table, config.windowing())
        rows = decided.read().append_column(times.name, pa.chunked_array(times.local_times()))
    table = table_from_frame(rows, "the model's decisions", missing={name: [] for name in grouping.bins})
    asked = (
        Predictions(**decided.details()["predictions"]),
        grouping,
        config.windowing(),
        config.gate_policy(),
    )
    counts = count_by_window(table, *asked, lower_is_better=config.lower_is_better)
    known = Counts.from_arrow(pooled.read()).layout
    doubts = (*counts.layout.doubts, *(one for one in known.doubts if one.doubt.code != "top_k_ties"))
    return counted(counts.noting(trained_on_rows=known.trained_on_rows, doubts=doubts))


@step
def follow_windows(
    heading: Report, counts: Artifact, config: PipelineConfig, settings: Measurement, today: date
) -> Done[Report]:
    """Test each window against those before it, and give the verdict."""
    found = monitored(Counts.from_arrow(counts.read()), config, settings, today)
    assert found.gate
    own = {"warnings": heading.warnings, "provenance": heading.provenance}
    report = found.model_copy(update=own).extended(warnings=found.warnings, provenance=found.provenance)
    return Done(report, f"{found.gate.status}. {found.gate.message}", GATE_STATES[found.gate.status])
