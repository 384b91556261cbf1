"""Finding the table in a file that people wrote: titles, headers, totals, notes and stray quotes."""
