"""What holds the records: tables, JSON, folders and Python values."""
