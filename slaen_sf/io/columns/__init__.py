"""Reading, step 2: what the columns of a table are, by their names, units and values."""
