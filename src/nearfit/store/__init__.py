"""The model folder: manifest, examples, base weights and cache."""
