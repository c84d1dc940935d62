"""Reading, step 1: the bytes of a file become a `Table` of cells. `files.read_table` is the way in."""
