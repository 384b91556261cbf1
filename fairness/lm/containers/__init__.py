"""The data that the metrics take."""
