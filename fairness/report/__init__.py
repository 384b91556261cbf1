"""The one report, and its views."""
