"""`sweep`: a trial over a grid and seeds, whose rows are kept in a file and trusted only while they hold.

A *trial* is the user's function, and a *point* is one combination of its arguments. A *job* is a point and a
seed, and gives one row. A stored row is reused only if all that it depends on is unchanged:

| It depends on | Which is known by |
|---|---|
| the point's values | their hash, in `fingerprint` |
| the files that the point names | their contents, in `named_files` |
| the trial's text | its syntax tree, in `source` |
| anything else | running a few rows again, in `replay` |
"""
