"""`fairpipe benchmark`: from a config to results, over several models, metrics and datasets."""
