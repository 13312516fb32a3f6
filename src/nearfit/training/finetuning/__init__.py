"""Fine-tuning an encoder, with torch."""
