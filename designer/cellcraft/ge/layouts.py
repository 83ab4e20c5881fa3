"""From the formats in descriptors to the attributes that say the same.

GE takes the layout of a convolution from the descriptors of its inputs, and hands formats on from
node to node. A design has no descriptors: what they decide is written into `data_format` and
`filter_format`, where the inspector shows it.
"""

from collections.abc import Mapping
from typing import Any

from cellcraft.ge.descriptors import FORMAT_ND
from cellcraft.ge.operator import DataOperator, Operator, Outlet
from cellcraft_kernel.errors import UnsupportedError

_STATING_THEIR_OWN = (
    "BiasAdd",
    "MaxPool",
    "AvgPool",
    "MaxPoolV3",
    "AvgPoolV2",
    "BatchNorm",
    "DepthToSpace",
    "SpaceToDepth",
    "Pooling",
)
"""Their prototypes have a data_format whose default holds, whatever format arrives."""
_KEEPING_THE_AXES = (
    "elementwise",
    "quantisation",
    "convolution",
    "pooling",
    "normalization",
    "custom",
)
_ALSO_KEEPING = ("Concat", "Split", "Pad", "Slice", "Tile", "Resize", "Crop")


def _stated(operator: Operator, port: str) -> str:
    return operator.input_descs[port].format if port in operator.input_descs else FORMAT_ND


def _arriving(operator: Operator, port: str, formats: Mapping[Operator, str]) -> str:
    source = next(iter(operator.inputs.get(port, ())), None)
    return formats.get(source.operator, FORMAT_ND) if isinstance(source, Outlet) else FORMAT_ND


def _main_port(operator: Operator) -> str:
    ports = [port.name for port in operator.node_type.ports]
    return "x" if "x" in ports or not ports else ports[0]


def layout_attributes(operator: Operator, formats: Mapping[Operator, str]) -> dict[str, Any]:
    """A descriptor on the input decides, then the attribute, then the format that arrives."""
    found = {}
    for name, port in (("data_format", _main_port(operator)), ("filter_format", "filter")):
        if (attribute := operator.node_type.attributes.get(name)) is None:
            continue
        format = _stated(operator, port)
        if (
            format == FORMAT_ND
            and name not in operator.attributes
            and operator.type not in _STATING_THEIR_OWN
        ):
            format = _arriving(operator, port, formats)
        if format in attribute.kind.control()["options"]:
            found[name] = format
        elif _stated(operator, port) != FORMAT_ND:
            raise UnsupportedError(f"{operator} cannot take its input {port} as {format}.")
    return found


def output_format(
    operator: Operator, attributes: Mapping[str, Any], formats: Mapping[Operator, str]
) -> str:
    descs = (
        [operator.desc] if isinstance(operator, DataOperator) else operator.output_descs.values()
    )
    stated = [desc.format for desc in descs if desc and desc.format != FORMAT_ND]
    if "data_format" in attributes:
        return str(attributes["data_format"])
    family = operator.node_type.target.__module__.rpartition(".")[2]
    if stated or not (family in _KEEPING_THE_AXES or operator.type.startswith(_ALSO_KEEPING)):
        return stated[0] if stated else FORMAT_ND
    port = _main_port(operator)
    return (
        _arriving(operator, port, formats)
        if _stated(operator, port) == FORMAT_ND
        else _stated(operator, port)
    )
