"""Values within values: JSON text, and the columns that a dotted name finds in any source."""
