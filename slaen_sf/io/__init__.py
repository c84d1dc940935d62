"""Files: lab records in, and models and circuits out."""
