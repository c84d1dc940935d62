"""Sensor networks, light sources and the instruments through which learners reach them."""
