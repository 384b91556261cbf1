"""What a table shows before any model is trained."""
