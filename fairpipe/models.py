"""The models that the language-model metrics take."""

from fairpipe.fairness.lm.hosted import AnthropicModel as AnthropicModel
from fairpipe.fairness.lm.hosted import OpenAIModel as OpenAIModel
from fairpipe.fairness.lm.models import HuggingFaceModel as HuggingFaceModel
from fairpipe.fairness.lm.models import load_causal_lm as load_causal_lm
from fairpipe.fairness.lm.models import load_encoder as load_encoder
from fairpipe.fairness.lm.models import load_masked_lm as load_masked_lm
from fairpipe.fairness.lm.models import load_seq2seq as load_seq2seq
from fairpipe.fairness.lm.models import load_sequence_classifier as load_sequence_classifier
