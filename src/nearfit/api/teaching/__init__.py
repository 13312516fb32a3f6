"""Ask a teacher about the inputs that the model is unsure of."""
