"""The model audit: features, screens, mitigation and fitting."""
