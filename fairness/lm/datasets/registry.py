"""The loaders by name. Every class in this folder that has a `name` of its own is found here."""

from fairpipe.fairness.lm import datasets
from fairpipe.fairness.lm.datasets.base import FairnessDataset

DATASETS = FairnessDataset.defined_in(datasets, "name")
