"""Numbers as people read them."""


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60:,} h {minutes % 60} min"


def length(seconds: int) -> str:
    """Of an interval, in its largest whole unit."""
    return next(
        f"{seconds // size} {unit}" for unit, size in (("h", 3600), ("min", 60), ("s", 1)) if not seconds % size
    )


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def estimate(figure: dict | None, sign: str = "") -> str:
    """A share and its interval, such as `+2.0% (-1.5 to +6.1)` with the sign `+`."""
    if figure is None:
        return "-"
    value, low, high = (f"{100 * figure[key]:{sign}.1f}" for key in ("value", "low", "high"))
    return f"{value}% ({low} to {high})"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
