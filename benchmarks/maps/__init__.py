"""Measurements behind docs/maps.md. Run each as `python -m benchmarks.maps.NAME DATA`."""
