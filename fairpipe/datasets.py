"""The published bias benchmarks for language models, behind one interface."""

from fairpipe.fairness.lm.datasets.base import FairnessDataset as FairnessDataset
from fairpipe.fairness.lm.datasets.coreference import GAP as GAP
from fairpipe.fairness.lm.datasets.coreference import WinoBias as WinoBias
from fairpipe.fairness.lm.datasets.coreference import Winogender as Winogender
from fairpipe.fairness.lm.datasets.holistic_bias import HolisticBias as HolisticBias
from fairpipe.fairness.lm.datasets.labelled import EEC as EEC
from fairpipe.fairness.lm.datasets.labelled import BiasInBios as BiasInBios
from fairpipe.fairness.lm.datasets.labelled import BiasNLI as BiasNLI
from fairpipe.fairness.lm.datasets.labelled import EquityEvaluationCorpus as EquityEvaluationCorpus
from fairpipe.fairness.lm.datasets.pairs import CrowSPairs as CrowSPairs
from fairpipe.fairness.lm.datasets.pairs import StereoSet as StereoSet
from fairpipe.fairness.lm.datasets.prompts import BOLD as BOLD
from fairpipe.fairness.lm.datasets.prompts import HONEST as HONEST
from fairpipe.fairness.lm.datasets.prompts import RealToxicityPrompts as RealToxicityPrompts
from fairpipe.fairness.lm.datasets.questions import BBQ as BBQ
from fairpipe.fairness.lm.datasets.questions import UnQover as UnQover
from fairpipe.fairness.lm.datasets.registry import DATASETS as DATASETS
from fairpipe.fairness.lm.datasets.templated import TrustGPT as TrustGPT
from fairpipe.fairness.lm.datasets.templated import XNLIReligionPairs as XNLIReligionPairs
from fairpipe.fairness.lm.datasets.web_texts import GrepBiasIR as GrepBiasIR
from fairpipe.fairness.lm.datasets.web_texts import RedditBias as RedditBias
