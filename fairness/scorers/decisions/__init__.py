"""Reading a yes or no, a choice or a number from a reply."""
