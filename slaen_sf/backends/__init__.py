"""Engines that run Programs. Units change between ours and those of Strawberry Fields only here."""
