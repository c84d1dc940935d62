"""Reading, step 1: the bytes of a file become a table of cells."""
