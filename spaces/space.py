"""A space: a domain for every setting, and the options of the search around them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from .domains import Domain, Leaf, branch, leaves
from .settings import DEPTHS, Depth, Frozen, Precision, Settings

AUTO = "auto"
# Settings that may be left to the planner, which knows the hardware, the data and the budget.
PLANNED = ("backbone", "image_size", "views")
# The largest size that `image_size: auto` stands for.
AUTO_SIZE = 224


class SearchOptions(Frozen):
    sampler: Literal["tpe", "random"] = Field("tpe", description="How settings are proposed")
    pruning: bool = Field(True, description="Whether ASHA stops trials that lag")
    precision: Precision | Literal["auto"] = Field("auto", description="The backbone's arithmetic")
    workers: int = Field(0, ge=0, description="Most trials at once; 0 for all that fit")


class EnsembleOptions(Frozen):
    """The size of each ensemble; 0 leaves it out."""

    bagging: int = Field(6, ge=0, le=1000, description="Members, each on a bootstrap sample")
    boosting: int = Field(3, ge=0, le=1000, description="Most SAMME rounds")
    stacking: int = Field(6, ge=0, le=1000, description="Most models under the meta-model")
    greedy: int = Field(20, ge=0, le=1000, description="Steps of greedy selection")


class Options(Frozen):
    search: SearchOptions = SearchOptions()
    ensembles: EnsembleOptions = EnsembleOptions()


@dataclass(frozen=True)
class Space:
    # Ordered so that a setting comes after those that it depends on.
    domains: dict[str, Domain]
    options: Options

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
        return Settings(**values)

    def first(self, planned: Mapping[str, Any]) -> Settings:
        """The settings that a search tries first."""
        return self.draw(planned, lambda _, leaf: leaf.start)

    def to_yaml(self) -> dict[str, Any]:
        settings = {key: self.domains[key].to_yaml() for key in Settings.model_fields}
        return settings | self.options.model_dump()
