"""The ways to reach a model. Only the client calls them."""
