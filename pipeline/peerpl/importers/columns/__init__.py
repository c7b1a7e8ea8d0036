"""From a table's cells to a column of numbers for each role."""
