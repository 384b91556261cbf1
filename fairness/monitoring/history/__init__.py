"""The history of a watched audit: its runs, what each was set up with, and the file that keeps them."""
