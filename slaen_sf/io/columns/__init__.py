"""Reading, step 2: what the columns of a table are.

Each column has a `Heading`, with the words and the unit of its name, and a `ColumnProfile` of its values. One
ordered table of rules in `kinds.py` turns these into its `ColumnKind`, for all readers alike.
The other modules then give the measurements their roles: outcomes, angles or labels.
"""
