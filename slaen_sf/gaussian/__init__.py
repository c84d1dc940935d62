"""Gate maths and propagation, in amplitude units: x = Re a, and the vacuum has variance 1/4."""
