"""The one comparison of groups, and how groups get their names."""
