"""What blanks and unknown groups could hide."""
