"""Measurements behind docs/maps.md."""
