"""Arrow arrays and runs of rows, handled without pandas."""
