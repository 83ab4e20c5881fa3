"""The door to the kernel's runtime, for Cells, designs and model files."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, ParamSpec, Self, TypeVar, overload
from weakref import WeakKeyDictionary

import numpy as np

import cellcraft.formats.onnx.registration  # noqa: F401  (a model file may use its operator)
from cellcraft.cluster.data_parallel import sharded
from cellcraft.context import get_context
from cellcraft.design.editor import DesignEditor
from cellcraft.nn.cell import Cell
from cellcraft.nn.networks import CellNetwork, LossNetwork
from cellcraft.nn.optimizers import Optimizer, updater_of
from cellcraft.nn.training import TrainOneStepCell, WithLossCell
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.arguments import check_count, check_flags, check_functions, look_up
from cellcraft_kernel.data.batches import Batches
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.data.preprocessing import Transform
from cellcraft_kernel.devices.availability import device_status
from cellcraft_kernel.encryption import MAGIC, encrypt
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, UnsupportedError
from cellcraft_kernel.files import as_path, read_bytes, write_atomically
from cellcraft_kernel.graph import TensorDesc, Value, Weight, constant
from cellcraft_kernel.runtime.context import Context, TrainCfg
from cellcraft_kernel.runtime.network import Network, TransferNetwork, check_input_count
from cellcraft_kernel.runtime.ports import is_example
from cellcraft_kernel.runtime.session import Session
from cellcraft_kernel.runtime.stepwise import NodeCallback
from cellcraft_kernel.training import run_context
from cellcraft_kernel.training.callbacks import History, Progress
from cellcraft_kernel.training.evaluator import Evaluator
from cellcraft_kernel.training.loop import TrainLoop, as_callbacks
from cellcraft_kernel.training.metrics import Metric, as_metrics
from cellcraft_kernel.training.steps import TRAIN
from cellcraft_kernel.training.train_session import TrainSession

__all__ = ["Context", "Model", "TrainCfg"]

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
File = str | os.PathLike[str] | bytes | bytearray | memoryview

_OTHER_FORMATS = {
    **dict.fromkeys((".onnx", ".mindir"), "Design.export or cellcraft.export"),
    **dict.fromkeys((".ckpt", ".safetensors"), "cellcraft.save_checkpoint"),
}

ENCODINGS: WeakKeyDictionary[DesignEditor, Encoding] = WeakKeyDictionary()
"""That of the data that each design last trained on, for the Models that are made from it."""


def _also_named(
    **aliases: str,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Let a method that has MindSpore's argument names take the shorter ones too."""

    def decorate(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(method)
        def renaming(*args: Any, **kwargs: Any) -> Result:
            return method(*args, **{aliases.get(name, name): v for name, v in kwargs.items()})

        return renaming

    return decorate


class Model(TrainSession):
    """A network made ready to predict, train and save. docs/runtime.md lists all that it does.

    `network` is a Cell, a Design, another Model, or a `.cellcraft` file as a path or bytes. The
    model works on that source's own Parameters, and follows edits to it. `inputs` declares a shape
    or a TensorDesc for each input, or gives examples. A Cell otherwise takes whatever suits it.
    `seed` decides the shuffling and dropout of training.

    An `eval_network` takes whole batches in `eval`, and the metrics get all its outputs, or with
    `eval_indexes` those that are the loss, the predictions and the labels.
    """

    def __init__(
        self,
        network: Cell | DesignEditor | Model | Network | File,
        loss_fn: Callable[..., Any] | None = None,
        optimizer: Optimizer | None = None,
        metrics: Any = None,
        eval_network: Cell | DesignEditor | None = None,
        eval_indexes: Sequence[int] | None = None,
        amp_level: str = "O0",
        *,
        context: Context | None = None,
        train_cfg: TrainCfg | None = None,
        inputs: Any = None,
        preprocess: Sequence[Transform] | None = None,
        key: bytes | None = None,
        seed: int | None = None,
    ) -> None:
        if amp_level != "O0":
            raise UnsupportedError('Cellcraft has no mixed precision. Leave amp_level at "O0".')
        if isinstance(network, TrainOneStepCell) and optimizer is None:
            network, optimizer = network.network, network.optimizer
        if isinstance(network, WithLossCell) and loss_fn is None:
            network, loss_fn = network._backbone, network._loss_fn
        loss: Network | None = None if loss_fn is None else LossNetwork(loss_fn)
        updater = None if optimizer is None else updater_of(optimizer)
        self._stored_design: str | None = None
        self._adopted_steps: list[Transform] | None = None
        context = Context(get_context("device_target")) if context is None else context

        if isinstance(network, str | os.PathLike | bytes | bytearray | memoryview):
            from cellcraft_kernel.model_file import read_model

            if isinstance(network, str | os.PathLike):
                saved = read_model(read_bytes(network), key, os.fspath(network))
            else:
                saved = read_model(bytes(network), key, "The model")
            super().__init__(saved.network, loss or saved.loss, updater or saved.updater, context)
            self._resized, self._preprocessing = saved.inputs, saved.preprocessing
            self._stored_design, self._loss_name = saved.design, saved.loss_name
            self._labelling = saved.labelling
            if updater is None:
                saved.resume(self)
        elif key is not None:
            raise InvalidValueError("A key is for opening a model file. Give it to save instead.")
        else:
            super().__init__(_as_network(network), loss, updater, context)
            if isinstance(network, Model):
                self._take_inputs_of(network)
                self._stored_design = network._stored_design
            elif isinstance(network, DesignEditor) and network in ENCODINGS:
                self._adopt_encoding(ENCODINGS[network], next(iter(network.inputs), ""))

        if seed is not None:
            self._position.seed = check_count("seed", seed, 0)
        self._loop = TrainLoop(self, metrics, RunContext)
        if eval_network is not None:
            if not self._loop.metrics:
                raise InvalidValueError("An eval_network needs metrics to give its outputs to.")
            self._loop.evaluator = Evaluator(_as_network(eval_network), eval_indexes)
        elif eval_indexes is not None:
            raise InvalidValueError("eval_indexes needs an eval_network to choose outputs of.")
        if inputs is not None:
            self.resize(inputs)
            if is_example(inputs):  # It counts as a call, and does not fix the batch size.
                self._seen, self._resized = self._input_descs(), None
        if preprocess is not None:
            self.set_preprocess(preprocess)
        if train_cfg is not None:
            self._apply_train_cfg(train_cfg)

    def _take_inputs_of(self, other: Model) -> None:
        self._resized, self._seen = other._resized, other._seen
        self._preprocessing = dict(other._preprocessing)
        self._labelling, self._adopted_steps = other._labelling, other._adopted_steps

    def _adopt_encoding(self, encoding: Encoding, input_name: str) -> None:
        """Take over a dataset's steps, unless the model was given steps of its own."""
        self._labelling = encoding
        if self._preprocessing.get(input_name, self._adopted_steps) is self._adopted_steps:
            self._preprocessing[input_name] = self._adopted_steps = list(encoding.steps)

    def _batches_to_learn(
        self, data: Any, load_func: Callable[[Any], Any] | None = None, size: int | None = None
    ) -> Batches:
        if isinstance(data, Dataset) and any(data.encoding) and load_func is None:
            names = self._network.input_names(self._count_inputs(TRAIN, len(data.columns)))
            self._adopt_encoding(data.encoding, names[0])
            if isinstance(self._network, DesignNetwork):
                ENCODINGS[self._network.design] = data.encoding
        return Batches(data, load_func, size)

    @classmethod
    def load(
        cls, source: File, key: bytes | None = None, context: Context | None = None, **options: Any
    ) -> Self:
        """Open what `save` wrote. The options are the constructor's, such as `metrics`."""
        return cls(source, key=key, context=context, **options)

    @classmethod
    def transfer(cls, backbone: Any, head: Any, *args: Any, **options: Any) -> Self:
        """A head that learns, on a backbone whose weights and statistics stay as they are.

        Each is anything that Model takes, and the other arguments are the constructor's. A head
        that is a Model or a file brings its loss and its optimizer, unless others are given.
        """
        parts = [part if isinstance(part, Model) else Model(part) for part in (backbone, head)]
        model = cls(TransferNetwork(parts[0]._network, parts[1]._network), *args, **options)
        model._resized = model._resized or parts[0]._resized
        model._seen = model._seen or parts[0]._seen
        model._preprocessing = {**parts[0]._preprocessing, **model._preprocessing}
        model._loss = model._loss or parts[1]._loss
        model._updater = model._updater or parts[1]._updater
        model.set_train(model._updater is not None)
        return model

    @staticmethod
    def check_model_support(device: str, model_type: str) -> bool:
        """Whether Model can run this kind of file, named by its suffix, on this device."""
        is_own = str(model_type).lower().lstrip(".") == "cellcraft"
        return is_own and device_status(str(device)).available

    def predict(
        self, *inputs: Any, before: NodeCallback | None = None, after: NodeCallback | None = None
    ) -> Any:
        """Run the network in eval mode, and return its output, or a tuple of several.

        They are Tensors if the first input is one, and otherwise arrays. Without inputs it reads
        those that were bound or set. `before` and `after` are called at each of the user's nodes,
        and stop the run by returning False.
        """
        outputs = self._predict(inputs, before, after)
        results: Sequence[Any] = outputs
        if inputs and isinstance(inputs[0], Tensor):
            results = [Tensor.wrap(constant(array)) for array in outputs]
        return results[0] if len(results) == 1 else tuple(results)

    def trainable_params(self) -> list[Parameter]:
        """Parameters for an optimizer, on the model's own weights. A loaded model has no others."""
        fixed, parameters = self._network.fixed_weights(), []
        for name, weight in self._network.weights().items():
            if weight.trainable and weight not in fixed:
                parameters.append(Parameter.from_weight(weight))
                parameters[-1].name = name or "Parameter"
        return parameters

    # The loop

    @_also_named(epochs="epoch", dataset="train_dataset")
    def train(
        self,
        epoch: int,
        train_dataset: Any,
        callbacks: Any = None,
        dataset_sink_mode: bool = False,
        sink_size: int = -1,
        initial_epoch: int = 0,
        **options: Any,
    ) -> History:
        """`fit` without evaluation between the epochs."""
        sinking = dataset_sink_mode, False, sink_size
        return self.fit(
            epoch, train_dataset, None, 1, callbacks, *sinking, initial_epoch, **options
        )

    @_also_named(epochs="epoch", dataset="train_dataset")
    def fit(
        self,
        epoch: int,
        train_dataset: Any,
        valid_dataset: Any = None,
        valid_frequency: int | Sequence[int] = 1,
        callbacks: Any = None,
        dataset_sink_mode: bool = False,
        valid_dataset_sink_mode: bool = False,
        sink_size: int = -1,
        initial_epoch: int = 0,
        *,
        batch_size: int | None = None,
        max_steps: int | None = None,
        load_func: Callable[[Any], Any] | None = None,
        progress: bool = True,
        workers: int | None = None,
        client: Any = None,
    ) -> History:
        """Train for `epoch` more epochs, of which the first may be one that was cut short.

        The data is a Dataset, a tuple of arrays, or any iterable of batches; `load_func` may turn
        each batch into another. `valid_frequency` is a number of epochs, or a list of them. The
        sink modes change nothing: steps always run natively, as many at a time as callbacks allow.
        With `workers` or a Dask `client`, each batch is split among processes: see docs/cluster.md.

        With an `initial_epoch`, that many epochs count as done, and `epoch` is the last to train.
        """
        if isinstance(valid_frequency, list | tuple):
            period, listed = 0, [check_count("valid_frequency", each) for each in valid_frequency]
        else:
            period, listed = check_count("valid_frequency", valid_frequency), []
        history = History()
        batches = self._batches_to_learn(train_dataset, load_func, batch_size)
        check_flags(
            dataset_sink_mode=dataset_sink_mode, valid_dataset_sink_mode=valid_dataset_sink_mode
        )
        if check_count("sink_size", sink_size, -1) not in (-1, batches.steps):
            raise UnsupportedError(
                "An epoch is one pass over the data, so leave sink_size at -1. max_steps ends a "
                "run sooner."
            )
        if check_count("initial_epoch", initial_epoch, 0):
            epoch = check_count("With this initial_epoch, epoch", epoch, initial_epoch + 1)
        is_local = workers in (None, 1) and client is None
        with nullcontext() if is_local else sharded(self, batches, workers, client):
            self._loop.train(
                epoch - initial_epoch if initial_epoch else epoch,
                batches,
                [history, *[Progress()] * progress, *as_callbacks(callbacks)],
                max_steps,
                None if valid_dataset is None else Batches(valid_dataset, load_func, batch_size),
                lambda number: number % period == 0 if period else number in listed,
                initial_epoch or None,
            )
        return history

    @_also_named(dataset="valid_dataset")
    def eval(
        self,
        valid_dataset: Any,
        callbacks: Any = None,
        dataset_sink_mode: bool = False,
        *,
        batch_size: int | None = None,
        max_steps: int | None = None,
        load_func: Callable[[Any], Any] | None = None,
    ) -> dict[str, Any]:
        """Each metric's value. Without metrics: the loss, and the accuracy where there is one."""
        check_flags(dataset_sink_mode=dataset_sink_mode)
        batches = Batches(valid_dataset, load_func, batch_size)
        return self._loop.eval(batches, as_callbacks(callbacks), max_steps)

    def stop(self) -> None:
        """From any thread: end `train` or `eval` after the step in progress."""
        self._loop.stop()

    def reset(self) -> None:
        """Count epochs from the first again. Weights and the optimizer's state stay."""
        self._loop.reset()

    def set_metrics(self, metrics: Any) -> None:
        self._loop.metrics = as_metrics(metrics)

    def get_metrics(self) -> dict[str, Metric]:
        return dict(self._loop.metrics)

    def set_kernel_callback(
        self, before: NodeCallback | None = None, after: NodeCallback | None = None
    ) -> None:
        """Have `train` and `eval` call these at each node, as `predict` can. It is slow."""
        check_functions(before=before, after=after)
        self._loop.node_callbacks = before, after

    # Saving

    @property
    def design_json(self) -> str | None:
        """The structure of the design that the model came from, if any. `Design.open` reads it."""
        network = self._network
        return (
            network.design.to_json() if isinstance(network, DesignNetwork) else self._stored_design
        )

    @overload
    def save(self, path: None = None, **options: Any) -> bytes: ...
    @overload
    def save(self, path: str | os.PathLike[str], **options: Any) -> None: ...
    def save(  # type: ignore[misc]
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        training: bool = True,
        key: bytes | None = None,
        mode: str = "AES-GCM",
    ) -> bytes | None:
        """Write a `.cellcraft` file, whole or not at all. Without a path, return its bytes.

        It holds all that training needs to go on, unless `training` is False. A `key` encrypts it.
        """
        from cellcraft_kernel.model_file import write_model

        check_flags(training=training)
        look_up(MAGIC, mode, "encryption mode")
        if path is not None and (suffix := as_path(path).suffix.lower()) in _OTHER_FORMATS:
            raise InvalidValueError(
                f"save writes a .cellcraft file. For {suffix}, use {_OTHER_FORMATS[suffix]}."
            )
        content = write_model(self, training, self.design_json)
        content = content if key is None else encrypt(content, key, mode)
        if path is None:
            return content
        write_atomically(path, content)
        return None

    def _adopt(self, network: Network, replaced: Mapping[Weight, Weight]) -> None:
        super()._adopt(network, replaced)
        self._stored_design = None

    def __repr__(self) -> str:
        weights = self._network.weights().values()
        numbers = sum(int(np.prod(weight.sizes)) for weight in weights)
        return f"<Model of {numbers:,} weights, at step {self._position.step:,}>"


class RunContext(run_context.RunContext):
    """Also answers to the names that MindSpore's callbacks use."""

    def original_args(self) -> Self:
        return self

    def get_stop_requested(self) -> bool:
        return self.stop_requested

    cur_epoch_num = property(lambda run: run.epoch)
    cur_step_num = property(lambda run: run.step)
    epoch_num = property(lambda run: run.last_epoch)
    batch_num = property(lambda run: run.steps_per_epoch)
    net_outputs = property(lambda run: None if run.loss is None else Tensor(run.loss))
    metrics = eval_results = property(lambda run: run.results)
    network = train_network = property(lambda run: getattr(run.model._network, "cell", None))


class DesignNetwork(Network):
    """A design's Cell, as of its latest edit."""

    def __init__(self, design: DesignEditor) -> None:
        self.design, self._edits_seen = design, -1
        self._current = CellNetwork(design.cell)

    @property
    def cell(self) -> Cell:
        return self._follow().cell

    def _follow(self) -> CellNetwork:
        if self.design.revision != self._edits_seen:
            with self.design.lock:
                if self.design.cell is not self._current.cell:
                    self._current = CellNetwork(self.design.cell)
                self._inputs, self._edits_seen = self.design.inputs, self.design.revision
        return self._current

    def revision(self) -> Hashable:
        current = self._follow()
        return current, current.revision()

    def apply(self, inputs: Sequence[Value], training: bool) -> dict[str, Value]:
        return self._follow().apply(inputs, training)

    def weights(self) -> dict[str, Weight]:
        return self._follow().weights()

    def input_descs(self) -> dict[str, TensorDesc]:
        self._follow()
        return self._inputs

    def input_names(self, count: int) -> list[str]:
        return check_input_count(list(self.input_descs()), count)


def _as_network(source: object) -> Network:
    match source:
        case Cell():
            return CellNetwork(source)
        case DesignEditor():
            return DesignNetwork(source)
        case Session():
            return source._network
        case Network():
            return source
    raise InvalidTypeError(
        "A Model is built from a Cell, a Design, or a .cellcraft file's path or bytes, not "
        f"{source!r:.60}."
    )
