"""Ways to estimate the targets of inputs from their blocks and the memory."""
