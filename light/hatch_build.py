"""Take the package and the licence from the folder above. An sdist has its own copies."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class FromAbove(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        here = Path(self.root)
        if (here / "PKG-INFO").exists() or version == "editable":
            return
        licences = f"nearfit_light-{self.metadata.version}.dist-info/licenses/"
        build_data["force_include"] |= {
            str(here.parent / "src" / "nearfit"): "nearfit",
            str(here.parent / "LICENSE"): licences * (self.target_name == "wheel") + "LICENSE",
        }
