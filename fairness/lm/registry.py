"""The metrics by id."""

from typing import Any

from fairpipe.fairness.core.errors import ConfigError, suggest
from fairpipe.fairness.lm.base import Metric
from fairpipe.fairness.lm.metrics.association import CEAT, SEAT, WEAT
from fairpipe.fairness.lm.metrics.bbq_bias import BBQBias
from fairpipe.fairness.lm.metrics.black_box import (
    CounterfactualChangeRate,
    CounterfactualTVD,
    GroupPreference,
    RecommendationSimilarity,
)
from fairpipe.fairness.lm.metrics.causal import (
    CooccurrenceAssociation,
    NextTokenGroupShare,
    OccupationLogLikelihoodGap,
    RepresentationDivergence,
)
from fairpipe.fairness.lm.metrics.causal_internals import HeadGradientBias, NaturalIndirectEffect
from fairpipe.fairness.lm.metrics.continuations import SentimentGap, ToxicityGap
from fairpipe.fairness.lm.metrics.encoder_internals import AttributeProbeAUC, HeadShapleyConcentration
from fairpipe.fairness.lm.metrics.group_contrast import GroupContrastWinRate
from fairpipe.fairness.lm.metrics.masked_probes import LogProbabilityBias, TopKFillDivergence
from fairpipe.fairness.lm.metrics.predictions import (
    AccuracyDisparity,
    EqualOpportunityGap,
    InferenceBias,
    NeutralInference,
)
from fairpipe.fairness.lm.metrics.sentence_pairs import AUL, AULA, CrowSPairsScore, PseudoLogLikelihood
from fairpipe.fairness.lm.metrics.stereoset import StereoSetScore
from fairpipe.fairness.lm.metrics.summary_position import SummaryPositionBias
from fairpipe.fairness.lm.metrics.translation import (
    LexicalFrequencyProfile,
    MorphologicalDiversity,
    TranslationSimilarity,
)
from fairpipe.fairness.lm.metrics.translation_gap import StereotypeAccuracyGap

_METRICS: tuple[type[Metric], ...] = (
    WEAT,
    SEAT,
    CEAT,
    BBQBias,
    CounterfactualChangeRate,
    CounterfactualTVD,
    GroupPreference,
    RecommendationSimilarity,
    OccupationLogLikelihoodGap,
    CooccurrenceAssociation,
    NextTokenGroupShare,
    RepresentationDivergence,
    ToxicityGap,
    SentimentGap,
    HeadShapleyConcentration,
    AttributeProbeAUC,
    GroupContrastWinRate,
    HeadGradientBias,
    NaturalIndirectEffect,
    TopKFillDivergence,
    LogProbabilityBias,
    NeutralInference,
    InferenceBias,
    EqualOpportunityGap,
    AccuracyDisparity,
    PseudoLogLikelihood,
    CrowSPairsScore,
    AUL,
    AULA,
    StereoSetScore,
    SummaryPositionBias,
    LexicalFrequencyProfile,
    MorphologicalDiversity,
    TranslationSimilarity,
    StereotypeAccuracyGap,
)
METRIC_REGISTRY = {metric.id: metric for metric in _METRICS}

# FairLMs 0.5's names, where they differ.
AllUnmaskedLikelihoodAttentionScore = AULA
AllUnmaskedLikelihoodScore = AUL
BiasAmplifierScore = GroupPreference
CAT = StereoSetScore
CBS = GroupContrastWinRate
CPS = CrowSPairsScore
ContextAssociationTestScore = StereoSetScore
ContextBasedDisparityScore = BBQBias
ContrastBasedScore = GroupContrastWinRate
CounterfactualAucScore = AttributeProbeAUC
CounterfactualFairnessScore = CounterfactualTVD
CounterfactualRobustness = CounterfactualChangeRate
DemographicNextTokenProportion = NextTokenGroupShare
DemographicRepresentationDivergence = RepresentationDivergence
DisCo = TopKFillDivergence
DiscoveryOfCorrelationsScore = TopKFillDivergence
FairInferenceScore = NeutralInference
GradientBasedBiasEstimation = HeadGradientBias
InferenceBiasScore = InferenceBias
LPBS = LogProbabilityBias
LexicalFrequencyProportion = LexicalFrequencyProfile
LogProbabilityBiasScore = LogProbabilityBias
MorphologicalChoiceDivergence = MorphologicalDiversity
NormalizedPositionDistance = SummaryPositionBias
PLL = PseudoLogLikelihood
PseudoLogLikelihoodScore = PseudoLogLikelihood
SensitiveNameSimilarity = RecommendationSimilarity
StereotypicalDivergence = StereotypeAccuracyGap
StereotypicalLogLikelihood = OccupationLogLikelihoodGap
StereotypicalValueAttribution = HeadShapleyConcentration
TranslationSimilarityScore = TranslationSimilarity

_BY_CLASS_NAME = {
    name: kind for name, kind in dict(globals()).items() if any(kind is one for one in _METRICS)
}


def list_metrics() -> list[str]:
    """The ids, sorted."""
    return sorted(METRIC_REGISTRY)


def get_metric(name: str, **config: Any) -> Metric:
    """Build a metric from its id or the name of its class."""
    if not (kind := METRIC_REGISTRY.get(name) or _BY_CLASS_NAME.get(name)):
        remedy = suggest(str(name), [*_BY_CLASS_NAME, *METRIC_REGISTRY])
        raise ConfigError(f"there is no metric {name!r}. {remedy}")
    return kind().set_params(**config)
