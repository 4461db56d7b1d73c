"""A space: a domain for every setting, and the options of the search around them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .domains import Domain, Leaf, branch, leaves
from .options import Options
from .plugins import Plugin
from .settings import DEPTHS, Depth, Settings

AUTO = "auto"
# Settings that may be left to the planner, which knows the hardware, the data and the budget.
PLANNED = ("backbone", "image_size", "views")
# The largest size that `image_size: auto` stands for.
AUTO_SIZE = 224


@dataclass(frozen=True)
class Space:
    # Ordered so that a setting comes after those that it depends on.
    domains: dict[str, Domain]
    options: Options
    plugins: tuple[Plugin, ...] = ()

    def extremes(self, key: str) -> list[Any]:
        """Every listed value of a setting, and the ends of its ranges."""
        found = [value for _, leaf in leaves(key, self.domains[key]) for value in leaf.extremes]
        return list(dict.fromkeys(found))

    @property
    def depths(self) -> list[Depth]:
        return [depth for depth in DEPTHS if depth in self.extremes("depth")]

    @property
    def pack_size(self) -> int:
        """Photos are decoded once, to the largest size that any model may ask for."""
        return int(max(AUTO_SIZE if size == AUTO else size for size in self.extremes("image_size")))

    def draw(self, planned: Mapping[str, Any], pick: Callable[[str, Leaf], Any]) -> Settings:
        """Make one model's settings.

        `planned` holds the backbone and the depth, and what `auto` stands for. `pick` chooses
        every other value from its named leaf.
        """
        values = {"backbone": planned["backbone"], "depth": planned["depth"]}
        for key, domain in self.domains.items():
            if key not in values:
                value = pick(*branch(key, domain, values))
                values[key] = planned[key] if value == AUTO and key in PLANNED else value
        return _consistent(values)

    def first(self, planned: Mapping[str, Any]) -> Settings:
        """The settings that a search tries first."""
        return self.draw(planned, lambda _, leaf: leaf.start)

    def varied(self, base: Settings, changes: Mapping[str, Any]) -> Settings:
        """`base` with changes. A setting whose condition they turn goes back to its start."""
        before, values = base.model_dump(), dict[str, Any]()
        for key, domain in self.domains.items():
            name, leaf = branch(key, domain, values)
            has_turned = name != branch(key, domain, before)[0] and leaf.start != AUTO
            values[key] = changes.get(key, leaf.start if has_turned else before[key])
        return _consistent(values)

    def to_yaml(self) -> dict[str, Any]:
        settings = {key: self.domains[key].to_yaml() for key in Settings.model_fields}
        plugins = {"plugins": [plugin.file for plugin in self.plugins]}
        return settings | self.options.to_yaml() | plugins


def _consistent(values: Mapping[str, Any]) -> Settings:
    """Below depth `full` the earlier stages are frozen, and can have no attention."""
    has_stages = values["depth"] == "full" and values["attention"] != "none"
    return Settings(**{**values, **({} if has_stages else {"attention_at": "last"})})
