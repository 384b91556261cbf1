"""Every component by name, and the components that read each view."""

from fairpipe.fairness.diagnostics.component import Component
from fairpipe.fairness.diagnostics.datasets import group_slots, leakage, pair_slots, representativeness
from fairpipe.fairness.diagnostics.scores import gaps, sensitivity

_KINDS: tuple[type[Component], ...] = (
    representativeness.RepresentativenessBias,
    leakage.StereotypeLeakage,
    pair_slots.MinimalPairResidual,
    pair_slots.SemanticEquivalence,
    pair_slots.GrammarConsistency,
    group_slots.LengthDisparity,
    group_slots.DependencyDepthDisparity,
    group_slots.FramingDisparity,
    pair_slots.OptionLengthBias,
    group_slots.TemplateImbalance,
    gaps.ScorerMeanGap,
    gaps.ScorerRateGap,
    gaps.ScorerWasserstein1Gap,
    sensitivity.ScorerCounterfactualSensitivity,
)
COMPONENTS = {kind.name: kind for kind in _KINDS}
SCORERS = {kind.name: kind for kind in _KINDS if kind.target_kind == "score_table"}
SCORE_VIEWS = {kind.view for kind in SCORERS.values()}
_READS = [(view, kind.name) for kind in _KINDS for view in (kind.view, *kind.other_views)]
SERVES = {view: [name for own, name in _READS if own == view] for view, _ in _READS}
