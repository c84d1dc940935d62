"""From a real bench to its model, and back to its dials."""
