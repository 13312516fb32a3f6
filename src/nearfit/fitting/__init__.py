"""Make a base from examples, and choose its settings on held-out ones."""
