"""From counts by window to each window's gaps, the alarms and the verdict."""
