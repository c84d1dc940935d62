"""Strawberry Fields Programs for sensor networks and light sources."""
