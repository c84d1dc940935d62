"""Trainers for any cost, exact or noisy, and the one loop that drives them."""
