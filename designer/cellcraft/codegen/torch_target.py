"""PyTorch."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from cellcraft.catalogue import NodeType
from cellcraft.codegen import learners
from cellcraft.codegen.syntax import Expr, Verbatim, call, literal
from cellcraft.codegen.target import (
    Locate,
    Target,
    Values,
    elements_of,
    operator_call,
    positional_first,
)
from cellcraft.codegen.torch_definitions import DEFINITIONS
from cellcraft.codegen.torch_functions import FUNCTIONS
from cellcraft.codegen.torch_layers import LAYERS, torch_slot
from cellcraft.codegen.training import Training
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import Fixed
from cellcraft.formats.safetensors import write_safetensors
from cellcraft.ops import initializers
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import Array

_MODULE_ATTRIBUTES = (
    "T_destination add_module apply bfloat16 buffers call_super_init children compile cpu cuda "
    "double dump_patches eval extra_repr float forward get_buffer get_extra_state get_parameter "
    "get_submodule half ipu load_state_dict modules mtia named_buffers named_children "
    "named_modules named_parameters parameters register_buffer register_module register_parameter "
    "requires_grad_ set_extra_state set_submodule share_memory state_dict to to_empty train "
    "training type xpu zero_grad _modules _parameters _buffers"
)
_WEIGHTED = {
    "Dense": "nn.Linear",
    **{f"Conv{axes}d": f"nn.Conv{axes}d" for axes in "123"},
    **{f"Conv{axes}dTranspose": f"nn.ConvTranspose{axes}d" for axes in "123"},
}
# The starting values that PyTorch gives these parameters by itself.
_ITS_OWN_START = {
    "gamma": "ones",
    "beta": "zeros",
    "moving_mean": "zeros",
    "moving_variance": "ones",
    "w": 0.25,
}


def _initialise(start: Any) -> str:
    """The call of `nn.init` that does what an initializer does, with {} for the tensor."""
    match initializers.NAMED[start] if isinstance(start, str) else start:
        case initializers.Zero():
            return "nn.init.zeros_({})"
        case initializers.One():
            return "nn.init.ones_({})"
        case initializers.Constant(value) | (float() as value):
            return f"nn.init.constant_({{}}, {value})"
        case initializers.Normal(sigma, mean):
            return f"nn.init.normal_({{}}, {mean}, {sigma})"
        case initializers.TruncatedNormal(sigma, mean, a, b):
            return f"nn.init.trunc_normal_({{}}, {mean}, {sigma}, {a}, {b})"
        case initializers.Uniform(scale):
            return f"nn.init.uniform_({{}}, {-scale}, {scale})"
        case initializers.Orthogonal(gain):
            return f"nn.init.orthogonal_({{}}, {gain})"
        case initializers.XavierNormal(gain) as xavier:
            return f"nn.init.xavier_{'uniform' if xavier.uniform else 'normal'}_({{}}, {gain})"
        case initializers.HeNormal() as he:
            options = f', {he.negative_slope}, "{he.mode}", "{he.nonlinearity}"' * (
                he != type(he)()
            )
            return f"nn.init.kaiming_{'uniform' if he.uniform else 'normal'}_({{}}{options})"
    raise UnsupportedError(f"PyTorch has no initializer like {start!r}.")


def _started(values: Values) -> Expr:
    """A Parameter's tensor, with its starting values."""
    start, shape, dtype = values["init"], values("shape"), values("dtype", "float32")
    if "float" not in values["dtype"] and start == "normal":
        start = "zeros"  # It is what such small values become as whole numbers.
    if start in ("zeros", "ones"):
        return call(f"torch.{start}", shape, dtype=dtype)
    if isinstance(start, float):
        return call("torch.full", shape, values("init"), dtype=values("dtype"))
    before, after = _initialise(start).split("{}")
    return before, call("torch.empty", shape, dtype=dtype), after


class TorchTarget(Target):
    base_class, method, weights_suffix = "nn.Module", "forward", "safetensors"
    reserved = frozenset(_MODULE_ATTRIBUTES.split())
    containers: ClassVar = {"sequential": "nn.Sequential", "list": "nn.ModuleList"}
    to_eval = ".eval()"
    has_original_names = True
    definitions = DEFINITIONS
    imports = ("import torch", "import torch.nn.functional as F", "from torch import nn")
    save = 'torch.save(network.state_dict(), "trained.pt")'

    def dtype(self, name: str) -> Verbatim:
        return Verbatim(f"torch.{name}")

    def has_layer(self, node_type: NodeType) -> bool:
        return node_type.name in LAYERS

    def layer(self, values: Values) -> Expr:
        return LAYERS[values.info.type](values)

    def in_sequence(self, members: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return members

    def tensor_member(self, name: str, values: Values) -> Expr:
        if values.info.kind == "constant":
            elements = values("value", value=elements_of(values))
            made = call("torch.tensor", elements, dtype=values("dtype"))
            return call("self.register_buffer", literal(name), made, persistent="False")
        start = _started(values)
        if values["requires_grad"] and "float" in values["dtype"]:
            return self.assignment(name, call("nn.Parameter", start))
        is_saved = values.info.node.metadata.get("persistent", True)
        options = {} if is_saved else {"persistent": "False"}
        made = call("self.register_buffer", literal(name), start, **options)
        return (made, "  # Random until load() fills it.") if values["init"] == "normal" else made

    def call_layer(self, values: Values, layer: str, ports: Mapping[str, Expr]) -> Expr:
        if "seq_length" in ports:
            raise UnsupportedError(
                f"{values.info} cannot go to PyTorch with seq_length, which needs packed sequences."
            )
        made = call(layer, *positional_first(values.info, ports))
        # Without the weights, attention gives (output,) here and (output, None) there.
        is_short = values.info.inputs.get("need_weights") == (Fixed(False),)
        return (made, "[:1]") if is_short else made

    def call_function(self, values: Values, ports: Mapping[str, Expr]) -> Expr:
        if values.info.type in FUNCTIONS:
            return FUNCTIONS[values.info.type](values, ports)
        if not values.info.node_type.operator:
            raise UnsupportedError(f"{values.info} cannot go to PyTorch: it has no such function.")
        return operator_call(values, ports)

    def finish(self, root: NodeInfo, members: list[NodeInfo], locate: Locate) -> Iterator[str]:
        """One loop starts most layers' weights, and a line each starts those that differ."""
        starts = [
            (info, slot, (info.resolved or {})[name])
            for info in members
            if info.kind != "parameter"
            for name, attribute in info.node_type.attributes.items()
            if (slot := attribute.initializes) in info.slots and slot is not None
        ]
        usual = {
            slot: counted.most_common(1)[0][0]
            for slot in ("weight", "bias")
            if (
                counted := Counter(s for i, own, s in starts if own == slot and i.type in _WEIGHTED)
            )
        }
        if any("." in slot for info in members for slot in info.slots):
            usual = {}  # The loop would also reach the Linear modules inside attention.
        if usual:
            kinds = sorted({_WEIGHTED[info.type] for info in members if info.type in _WEIGHTED})
            whole = next((info for info in members[:1] if not info.node.name), None)
            yield f"for module in {locate(whole) if whole else 'self'}.modules():"
            yield f"    if isinstance(module, {' | '.join(kinds)}):"
            yield f"        {_initialise(usual['weight']).format('module.weight')}"
        if "bias" in usual:
            yield "        if module.bias is not None:"
            yield f"            {_initialise(usual['bias']).format('module.bias')}"
        for info, slot, start in starts:
            place = ".".join(filter(None, (locate(info), self.slot_name(info, slot))))
            if start != (usual if info.type in _WEIGHTED else _ITS_OWN_START).get(slot):
                yield _initialise(start).format(place)
            # Without `affine`, gamma and beta exist here, and stay as they are.
            if slot.endswith(("gamma", "beta")) and not info.slots[slot].trainable:
                yield f"{place}.requires_grad = False"

    def freeze(self, member: str) -> Iterator[str]:
        yield f"{member}.requires_grad_(False)"

    def hold_statistics(self, member: str, info: NodeInfo) -> Iterator[str]:
        if (info.resolved or {}).get("use_batch_statistics", True):
            yield f"{member}.momentum = 0.0"
        else:
            yield f"always({member}, training=False)"

    def slot_name(self, info: NodeInfo, slot: str) -> str:
        return torch_slot(slot)

    def convert(self, info: NodeInfo, slot: str, array: Array) -> Array:
        return array[:, :, 0] if info.type.startswith("Conv1d") and slot == "weight" else array

    def write_weights(
        self, arrays: Mapping[str, Array], shared: Mapping[str, str], metadata: Mapping[str, str]
    ) -> bytes:
        everything = {**arrays, **{name: arrays[owner] for name, owner in shared.items()}}
        return write_safetensors(everything, metadata)

    def loader(self, constructor: str, weights_file: str) -> str:
        return f'''\
def load(path=None):
    """The network with its saved weights, in eval mode."""
    net = {constructor}()
    path = path or Path(globals().get("__file__", "")).parent / {weights_file}
    weights = load_file(path)
    missing, others = net.load_state_dict(weights, strict=False)
    for name, buffer in net.named_buffers(remove_duplicate=False):
        if name in others:  # A state_dict leaves out those that are not persistent.
            buffer.copy_(weights[name])
    if missing:
        print("Not in the saved weights, so starting afresh:", *missing)
    return net.eval()'''

    def runner(self, pick: str) -> str:
        return f"""\
@torch.no_grad()
def run(net, *arrays):
    return net(*map(torch.tensor, arrays)){pick}.numpy()"""

    def learner(self, training: Training) -> str:
        return learners.in_torch(training)
