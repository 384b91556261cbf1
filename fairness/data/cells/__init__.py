"""What a cell means: numbers, dates, blanks, codes and labels."""
