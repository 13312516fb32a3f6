"""Users' files and values to records, and back."""
