"""Fitting near the input: the memory, the ladder of tuning steps, and choosing its settings."""
