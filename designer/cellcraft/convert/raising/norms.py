"""The patterns of the normalising layers, as single operators and spelled out in arithmetic."""

from cellcraft import nn
from cellcraft.convert.raising.matching import (
    Either,
    Made,
    Match,
    Op,
    Pattern,
    Rule,
    lies_along,
    perhaps_reshaped,
    reduced_axes,
)
from cellcraft_kernel.graph import Value, product


def _epsilon(number: float) -> float:
    """The number as it was written, before a file kept it as a float32."""
    return float(f"{number:.6g}")


def _filled(match: Match, layer: nn.Cell, **slots: str) -> Made:
    for slot, name in slots.items():
        match.fill(layer, slot, match.get(name))
    return Made(layer, [match["x"]])


def _applied(match: Match, *names: str) -> list[Value]:
    """The values of these names, or what is computed from them, as arithmetic on x reads them."""
    stored = {match[name] for name in (*names, "epsilon") if name in match.found}
    operands = []
    for node in reversed(match.nodes):
        if all(value in stored or match.stored.holds(value) for value in node.inputs):
            stored.update(node.outputs)
        elif node.operator.name in ("Add", "Sub", "Mul", "Div"):
            operands += [
                value
                for value in node.inputs
                if value in stored and value is not match.get("epsilon")
            ]
    return operands


def _batch_norm(match: Match) -> Made | None:
    x, main = match["x"], match.get("main")
    names = ("gamma", "beta", "mean", "variance")
    epsilon = main.operator.epsilon if main else match.stored.number(match["epsilon"])
    if epsilon is None or x.desc.rank not in (2, 3, 4, 5) or not match.holds(*names):
        return None
    sizes = {product(match[name].shape) for name in names if name in match.found}
    if sizes != {x.shape[1]} or not all(lies_along(v, 1, x) for v in _applied(match, *names)):
        return None
    kind = {4: nn.BatchNorm2d, 5: nn.BatchNorm3d}.get(x.desc.rank, nn.BatchNorm1d)
    layer = kind(int(x.shape[1]), _epsilon(epsilon), dtype=x.dtype.name)
    holder = getattr(layer, "bn2d", layer)
    _filled(
        match, holder, gamma="gamma", beta="beta", moving_mean="mean", moving_variance="variance"
    )
    holder.moving_mean.requires_grad = holder.moving_variance.requires_grad = False
    return Made(layer, [x])


def _last_axes(match: Match) -> int:
    """How many of the last axes of x a spelled-out norm averages over, or 0 if it is others."""
    rank, axes = match["x"].desc.rank, reduced_axes(match, "ReduceMean")
    return len(axes) if axes == tuple(range(rank - len(axes), rank)) else 0


def _normalised_sizes(match: Match) -> tuple[tuple[int, ...], float] | None:
    """The last sizes of x, which a norm works over and gamma and beta have, and its epsilon."""
    x, main = match["x"], match.get("main")
    count = x.desc.rank - main.operator.axis % x.desc.rank if main else _last_axes(match)
    epsilon = main.operator.epsilon if main else match.stored.number(match["epsilon"])
    sizes = x.shape[-count:]
    if not count or epsilon is None or not all(isinstance(size, int) for size in sizes):
        return None
    given = [match[name] for name in ("gamma", "beta") if name in match.found]
    fits = all(product(v.shape) == product(sizes) and v.shape[-count:] == sizes for v in given)
    is_held = match.holds("gamma", "beta") and match.output.desc == x.desc
    return (tuple(map(int, sizes)), _epsilon(epsilon)) if fits and is_held else None


def _layer_norm(match: Match) -> Made | None:
    if not (found := _normalised_sizes(match)):
        return None
    (sizes, epsilon), dtype = found, match["x"].dtype.name
    layer = nn.LayerNorm(sizes, -len(sizes), -len(sizes), epsilon=epsilon, dtype=dtype)
    return _filled(match, layer, gamma="gamma", beta="beta")


def _root_mean_square_norm(match: Match) -> Made | None:
    if not (found := _normalised_sizes(match)):
        return None
    return _filled(match, nn.RMSNorm(*found, dtype=match["x"].dtype.name), gamma="gamma")


def _group_norm(match: Match) -> Made | None:
    """An instance norm is one with a group for each channel."""
    x, main = match["x"], match["main"]
    batch, count, *others = main.output.shape
    if main.operator.axis != 2 or not 2 < x.desc.rank <= 5 or match.output.shape != x.shape:
        return None
    given = [match[name] for name in ("gamma", "beta") if name in match.found]
    fits = batch == x.shape[0] and isinstance(count, int) and x.shape[1] % count == 0 and others
    if not (fits and match.holds("gamma", "beta") and all(lies_along(v, 1, x) for v in given)):
        return None
    epsilon = _epsilon(main.operator.epsilon)
    layer = nn.GroupNorm(count, int(x.shape[1]), epsilon, dtype=x.dtype.name)
    return _filled(match, layer, gamma="gamma", beta="beta")


def _affine(standard: Pattern) -> Either:
    scaled = Op("Mul", standard, "gamma")
    return Either(Op("Add", scaled, "beta"), scaled, Op("Add", standard, "beta"), standard)


def _squared(x: Pattern) -> Either:
    return Either(Op("Mul", x, x), Op("Pow", x, 2))


def _inverse_root(variance: Pattern) -> Either:
    root = Op("Sqrt", spread := Op("Add", variance, "epsilon"))
    return Either(Op("Reciprocal", root), Op("Div", 1, root), Op("Pow", spread, -0.5))


def _over_root(x: Pattern, variance: Pattern) -> Either:
    root = Op("Sqrt", Op("Add", variance, "epsilon"))
    return Either(
        Op("Div", x, perhaps_reshaped(root)),
        Op("Mul", x, perhaps_reshaped(_inverse_root(variance))),
    )


def _spelled_out(mean: Pattern, variance: Pattern) -> Either:
    """(x - mean) / sqrt(variance + epsilon) * gamma + beta, in the orders that frameworks use."""
    centred = Op("Sub", "x", perhaps_reshaped(mean))
    factor = Either(_over_root("gamma", variance), _inverse_root(variance))
    shift = Either(Op("Sub", "beta", Op("Mul", mean, factor)), Op("Mul", Op("Neg", mean), factor))
    return Either(
        Op("Add", Op("Mul", "x", perhaps_reshaped(factor)), perhaps_reshaped(shift)),
        Op("Add", Op("Mul", centred, perhaps_reshaped(factor)), "beta"),
        _affine(_over_root(centred, variance)),
    )


_MEAN = Op("ReduceMean", "x")
_MEAN_SQUARE = Op("ReduceMean", _squared("x"))
_BY_MOMENTS = Op("Sub", _MEAN_SQUARE, _squared(_MEAN))
_VARIANCE = Either(
    Op("ReduceMean", _squared(Op("Sub", "x", _MEAN))),
    _BY_MOMENTS,
    Op("Max", 0, _BY_MOMENTS),
)
_STANDARDISED = Op("LayerNormalization", "x", 1, 0, named="main")
_IN_GROUPS = Op("Reshape", Op("LayerNormalization", Op("Reshape", "x"), 1, 0, named="main"))

RULES = [
    Rule(
        _affine(Op("BatchNormalization", "x", 1, 0, "mean", "variance", named="main")), _batch_norm
    ),
    Rule(
        Op("BatchNormalization", "x", "gamma", "beta", "mean", "variance", named="main"),
        _batch_norm,
    ),
    Rule(_spelled_out(_MEAN, perhaps_reshaped(_VARIANCE)), _layer_norm),
    Rule(_spelled_out("mean", "variance"), _batch_norm),
    Rule(Op("Mul", _over_root("x", _MEAN_SQUARE), "gamma"), _root_mean_square_norm),
    Rule(_affine(_STANDARDISED), _layer_norm),
    Rule(Op("LayerNormalization", "x", "gamma", "beta", named="main"), _layer_norm),
    Rule(_affine(Either(_IN_GROUPS, _STANDARDISED)), _group_norm),
]
