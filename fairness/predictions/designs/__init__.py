"""Sampling designs: finding the unit, and adding to the counts who holds them and what they weigh."""
