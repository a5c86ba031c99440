"""A drawing: the keys of a camera that are placed on its picture, in the form in which `review` edits them."""

from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, FiniteFloat

from streetgrid.schemas.cameras import Camera
from streetgrid.schemas.errors import UsageError

NAMED_KINDS = ("lines", "zones", "masks", "flows")
Number = Annotated[FiniteFloat, AfterValidator(lambda value: int(value) if value.is_integer() else value)]
Pair = tuple[Number, Number]


class Shape(BaseModel, extra="forbid"):
    """A line, a zone, a mask or a flow."""

    name: str
    was: str | None = None  # its name in the file, if it is there
    points: list[Pair] = []
    left: str | None = None  # the names of a line's directions
    right: str | None = None
    ends: tuple[str, str] | None = None  # a flow's lines

    def value(self) -> Any:
        """As the cameras file has it."""
        points, headings = list(map(list, self.points)), {"left": self.left, "right": self.right}
        headings = {side: name for side, name in headings.items() if name}
        return list(self.ends) if self.ends else {"points": points, **headings} if headings else points


class Drawing(BaseModel, extra="forbid"):
    lines: list[Shape] = []
    zones: list[Shape] = []
    masks: list[Shape] = []
    flows: list[Shape] = []
    ground: list[dict[str, Pair | None]] = []  # each has `pixel`, and `metres` or `degrees` once that is typed in

    @classmethod
    def of(cls, camera: Camera, mask_names: list[str] | None = None) -> "Drawing":
        def shapes(named: Mapping[str, Any], key: str = "points", more: Mapping[str, Any] = {}) -> list[dict]:
            return [{"name": name, "was": name, key: each, **more.get(name, {})} for name, each in named.items()]

        names = mask_names or [f"mask_{number}" for number in range(1, len(camera.masks) + 1)]
        return cls.model_validate(
            {
                "lines": shapes(camera.lines, more=camera.headings),
                "zones": shapes(camera.zones),
                "masks": shapes(dict(zip(names, camera.masks, strict=True))),
                "flows": shapes(camera.flows, "ends"),
                "ground": [{key: pair for key, pair in vars(point).items() if pair} for point in camera.ground],
            }
        )

    def keys(self) -> dict[str, Any]:
        """As a section of the cameras file has them. Raises `UsageError` where names don't tell shapes apart."""
        for kind in NAMED_KINDS:
            for name, uses in Counter(shape.name for shape in getattr(self, kind)).items():
                if uses > 1 or not name.strip():
                    raise UsageError(f"two {kind} are named '{name}'" if name.strip() else f"all {kind} need a name")
        named = {kind: {shape.name: shape.value() for shape in getattr(self, kind)} for kind in NAMED_KINDS}
        return named | {"ground": [{key: list(pair) for key, pair in each.items() if pair} for each in self.ground]}
