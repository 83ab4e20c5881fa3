"""Numbers as people read them. The designer's charts follow the same rules, in `numerals.ts`."""

import math


def decimal(value: float, digits: int = 3) -> str:
    """So many significant digits, and all of a whole part: `0.0123`, `312,457`, `1.2e-7`."""
    if not math.isfinite(value):
        return str(value)
    size = abs(rounded := float(f"{value:.{digits}g}"))
    if size >= 1e12 or 0 < size < 1e-4:
        mantissa, exponent = f"{rounded:e}".split("e")
        return f"{float(mantissa):g}e{int(exponent)}"
    return f"{value:,.0f}" if size >= 10 ** (digits - 1) else f"{rounded + 0:,.{digits}g}"


def percent(share: float) -> str:
    """A share to a tenth of a percent, with halves rounded up."""
    return f"{math.floor(round(1000 * share, 6) + 0.5) / 10:.1f}%"
