"""Read the wanted columns of a data file. Rows keep the numbers that a spreadsheet would show."""
