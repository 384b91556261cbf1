"""The overview: where every declared audit stands, as pages and as metrics."""
