"""One module for each file format, and the rules for untidy rows."""
