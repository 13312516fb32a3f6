"""Fine-tuning, in torch."""
