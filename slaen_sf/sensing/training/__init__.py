"""Tasks, and the trainers that solve them from measurement outcomes."""
