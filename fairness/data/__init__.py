"""Where rows come from, and how their cells are read."""
