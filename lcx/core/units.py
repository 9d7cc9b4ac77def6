"""Sizes in the units in which people read them."""

BYTE_UNITS = {"GB": 1e9, "MB": 1e6, "kB": 1e3}


def byte_unit(size: float) -> tuple[str, float]:
    """The largest unit that `size` fills, and the bytes in one of it."""
    return next(((unit, scale) for unit, scale in BYTE_UNITS.items() if size >= scale), ("B", 1))


def shown_bytes(size: float) -> str:
    """A size such as "24.9 MB"."""
    unit, scale = byte_unit(size)
    return f"{size / scale:,.1f} {unit}" if scale > 1 else f"{size:.0f} {unit}"
