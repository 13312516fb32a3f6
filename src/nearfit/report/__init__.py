"""`nearfit report`: one HTML file on what tuning changed, or on a map's hubs."""

from pathlib import Path


def is_map(folder: Path) -> bool:
    return (folder / "map.json").exists()
