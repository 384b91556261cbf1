"""DuckDB, which joins, filters and groups tables that need not fit in memory."""
