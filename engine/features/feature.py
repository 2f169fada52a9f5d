"""A feature as an experiment asks for it, and as a policy file records it."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ..settings import Positive, Settings

Scope = Literal["symbol", "market"]
Parameters = dict[str, bool | int | float | str | None]


def _as_request(entry: Any) -> Any:
    """`rsi` is short for `{name: rsi}`, and `{column: x}` for `{name: column, column: x}`."""
    if isinstance(entry, str):
        entry = {"name": entry}
    if isinstance(entry, dict) and "name" not in entry and "column" in entry:
        entry = {"name": "column", **entry}
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
        raise ValueError(
            f"{entry!r} is not a feature. Write rsi, {{name: rsi, window: 30}} or {{column: mine}}."
        )
    return entry


FeatureRequest = Annotated[Parameters, BeforeValidator(_as_request)]

DEFAULT_FEATURES: tuple[Parameters, ...] = (
    {"name": "return", "window": 5},
    {"name": "return", "window": 20},
    {"name": "return", "window": 60},
    {"name": "volatility", "window": 60},
)


class Feature(Settings):
    """A checked feature, with all that is needed to compute it again the same way.

    columns: those it is known to read. warm_up: earlier bars it needs.
    change: if not zero, it is its relative change over that many bars.
    price_power: doubling all prices multiplies it by two to this
    power; None if it changes some other way. fingerprint: a user function's values on a fixed
    series. mean, scale: its scaler, fitted on training bars. seen: its least and greatest
    value on them.
    """

    name: str
    parameters: Parameters
    scope: Scope
    columns: tuple[str, ...] = ()
    change: Annotated[int, Field(ge=0)] = 0
    warm_up: Annotated[int, Field(ge=0)] = 0
    price_power: int | None = 0
    fingerprint: tuple[float, ...] | None = None
    mean: float = 0.0
    scale: Positive = 1.0
    seen: tuple[float, float] | None = None

    @property
    def label(self) -> str:
        shown = [f"{key}={value}" for key, value in self.parameters.items()]
        shown = [str(self.parameters["column"])] if self.name == "column" else shown
        arguments = ", ".join(shown + [f"change={self.change}"] * bool(self.change))
        return f"{self.name}({arguments})" if arguments else self.name
