"""How each kind of database runs the user's query: read-only, and with the same rows at every pass."""
