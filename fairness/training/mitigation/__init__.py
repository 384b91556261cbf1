"""The ways to close a gap."""
