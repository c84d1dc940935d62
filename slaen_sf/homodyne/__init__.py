"""Homodyne records after Mototake and Suzuki: light sources, and what their outcomes say."""
