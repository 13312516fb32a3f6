"""`nearfit serve` under load from a second process, on stale Banking77."""
