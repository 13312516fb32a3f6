"""The published tagger's head, which runs on torch."""
