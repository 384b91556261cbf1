"""Where the bytes are: a file, a store, or many files that make one table."""
