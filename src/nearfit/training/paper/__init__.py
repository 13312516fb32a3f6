"""Sasaki et al. 2020, and gradient steps for each input, in torch."""
