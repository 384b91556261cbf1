"""Generating a tool-calling benchmark."""
