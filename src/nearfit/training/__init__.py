"""Fitting, renewing and fine-tuning a model, and the first paper's loop."""
