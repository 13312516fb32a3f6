"""Turn inputs into named arrays."""
