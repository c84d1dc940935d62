"""The Gaussian simulator's map from instructions to a table of primitive gates."""
