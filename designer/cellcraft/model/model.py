"""`cc.Model`: how it is made, trained and saved. Each method hands its work to one of its parts."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Self, overload

import numpy as np

from cellcraft import amp
from cellcraft.cluster.data_parallel import sharded
from cellcraft.context import get_context
from cellcraft.design.editor import DesignEditor
from cellcraft.model import configuration, datasets, epochs, saving, sources
from cellcraft.model.generating import Generating
from cellcraft.model.mindspore_names import RunContext, also_named
from cellcraft.model.predicting import Predicting
from cellcraft.model.sources import File
from cellcraft.model.stepping import Stepping
from cellcraft.nn.cell import Cell
from cellcraft.nn.networks import LossNetwork
from cellcraft.nn.optimizers import Optimizer, updater_of
from cellcraft.nn.training import TrainOneStepCell, WithLossCell, loss_of
from cellcraft.ops.parameter import Parameter
from cellcraft_kernel.arguments import check_count, check_flags, check_functions
from cellcraft_kernel.data.batches import Batches
from cellcraft_kernel.data.conversion import converted
from cellcraft_kernel.data.preprocessing import Transform
from cellcraft_kernel.devices.availability import device_status
from cellcraft_kernel.errors import InvalidValueError, UnsupportedError
from cellcraft_kernel.graph import Array
from cellcraft_kernel.runtime.context import Context, TrainCfg, read_config
from cellcraft_kernel.runtime.network import Network, TransferNetwork
from cellcraft_kernel.runtime.ports import is_example
from cellcraft_kernel.runtime.session import Session
from cellcraft_kernel.runtime.stepwise import NodeCallback
from cellcraft_kernel.training.callbacks import History, Progress
from cellcraft_kernel.training.evaluator import Evaluator
from cellcraft_kernel.training.loop import TrainLoop, as_callbacks
from cellcraft_kernel.training.metrics import Metric, as_metrics
from cellcraft_kernel.training.state import TrainingState
from cellcraft_kernel.training.stepper import Stepper


class Model(Predicting, Generating, Stepping):
    """A network made ready to predict, train and save. docs/runtime.md lists all that it does.

    `network` is a Cell, a Design, another Model, or a `.cellcraft` file as a path or bytes. The
    model works on that source's own Parameters, and follows edits to it. `inputs` declares a shape
    or a TensorDesc for each input, or gives examples. A Cell otherwise takes whatever suits it.
    `seed` decides the shuffling and dropout of training.

    An `eval_network` takes whole batches in `eval`, and the metrics get all its outputs, or with
    `eval_indexes` those that are the loss, the predictions and the labels.

    Its parts, for Cellcraft's own use: `session` compiles and predicts, `state` holds the loss and
    the optimizer, `stepper` runs steps of training, and `loop` runs epochs.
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
        loss_scale_manager: amp.LossScaleManager | None = None,
    ) -> None:
        amp.LEVEL.parse(amp_level, "Model")
        if isinstance(network, TrainOneStepCell) and optimizer is None:
            network, optimizer = network.network, network.optimizer
        if isinstance(network, WithLossCell) and loss_fn is None:
            loss_fn, network = loss_of(network), network.backbone_network
        loss: Network | None = None if loss_fn is None else LossNetwork(loss_fn)
        updater = None if optimizer is None else updater_of(optimizer)
        if optimizer is not None:
            amp.fold_loss_scale(optimizer, loss_scale_manager)
        context = Context(get_context("device_target")) if context is None else context
        self._stored_design: sources.StoredDesign | None = None
        if isinstance(network, str | os.PathLike | bytes | bytearray | memoryview):
            state, self._stored_design = sources.open_file(network, key, loss, updater, context)
        elif key is not None:
            raise InvalidValueError("A key is for opening a model file. Give it to save instead.")
        else:
            state = TrainingState(Session(_as_network(network), context), loss, updater)
        self.session, self.state, self.stepper = state.session, state, Stepper(state)
        self.loop = TrainLoop(self.stepper, self, metrics, RunContext)

        known = self.session.inputs
        if isinstance(network, Model):
            known.take_over(network.session.inputs)
            self._stored_design = network.stored_design
        if seed is not None:
            state.position.seed = check_count("seed", seed, 0)
        if eval_network is not None:
            if not self.loop.metrics:
                raise InvalidValueError("An eval_network needs metrics to give its outputs to.")
            self.loop.evaluator = Evaluator(_as_network(eval_network), eval_indexes)
        elif eval_indexes is not None:
            raise InvalidValueError("eval_indexes needs an eval_network to choose outputs of.")
        if inputs is not None:
            self.resize(inputs)
            if is_example(inputs):  # It counts as a call, and does not fix the batch size.
                known.seen, known.resized = known.descs(), None
        if preprocess is not None:
            self.set_preprocess(preprocess)
        if train_cfg is not None:
            configuration.apply_train_cfg(state, train_cfg)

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
        model = cls(TransferNetwork(*[part.session.network for part in parts]), *args, **options)
        sources.inherit(model.state, *[part.state for part in parts])
        return model

    @staticmethod
    def check_model_support(device: str, model_type: str) -> bool:
        """Whether Model can run this kind of file, named by its suffix, on this device."""
        is_own = str(model_type).lower().lstrip(".") == "cellcraft"
        return is_own and device_status(str(device)).available

    # Weights

    def get_feature_maps(self) -> dict[str, Array]:
        """A copy of every weight, moving statistics included, as of one step."""
        return self.session.copy_weights()

    def update_feature_maps(self, new_weights: Mapping[str, Any]) -> None:
        """Give the named weights new values of the same shapes: all of them, or none."""
        self.session.assign_weights(new_weights)

    def update_weights(self, new_weights: Mapping[str, Any]) -> None:
        """Like `update_feature_maps`, but shapes may change. A TensorDesc keeps what still fits.

        With new shapes, the model goes on with a graph of its own, apart from its source.
        """
        with self.session.lock:
            if replaced := self.session.reshape_weights(new_weights):
                self.state.replace_weights(replaced)
                self._stored_design = None

    def trainable_params(self) -> list[Parameter]:
        """Parameters for an optimizer, on the model's own weights. A loaded model has no others."""
        fixed, parameters = self.session.network.fixed_weights(), []
        for name, weight in self.session.network.weights().items():
            if weight.trainable and weight not in fixed:
                parameters.append(Parameter.from_weight(weight))
                parameters[-1].name = name or "Parameter"
        return parameters

    # The loop

    @also_named(epochs="epoch", dataset="train_dataset")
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

    @also_named(epochs="epoch", dataset="train_dataset")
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
        evaluates, history = epochs.validation_epochs(valid_frequency), History()
        self.state.require_updater()
        if workers is not None or client is not None:
            train_dataset = converted(train_dataset)
        if load_func is None:
            train_dataset = datasets.to_learn(self.session, train_dataset)
            valid_dataset = datasets.to_measure(self.session, valid_dataset)
        batches = Batches(train_dataset, load_func, batch_size)
        epochs.check_sinking(
            batches,
            sink_size,
            dataset_sink_mode=dataset_sink_mode,
            valid_dataset_sink_mode=valid_dataset_sink_mode,
        )
        left = epochs.epochs_left(epoch, initial_epoch)
        is_local = workers in (None, 1) and client is None
        with nullcontext() if is_local else sharded(self, batches, workers, client):
            self.loop.train(
                left,
                batches,
                [history, *[Progress()] * progress, *as_callbacks(callbacks)],
                max_steps,
                None if valid_dataset is None else Batches(valid_dataset, load_func, batch_size),
                evaluates,
                initial_epoch or None,
            )
        return history

    @also_named(dataset="valid_dataset")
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
        if load_func is None:
            valid_dataset = datasets.to_measure(self.session, valid_dataset)
        batches = Batches(valid_dataset, load_func, batch_size)
        return self.loop.eval(batches, as_callbacks(callbacks), max_steps)

    def stop(self) -> None:
        """From any thread: end `train` or `eval` after the step in progress."""
        self.loop.stop()

    def reset(self) -> None:
        """Count epochs from the first again. Weights and the optimizer's state stay."""
        self.loop.reset()

    def set_metrics(self, metrics: Any) -> None:
        self.loop.metrics = as_metrics(metrics)

    def get_metrics(self) -> dict[str, Metric]:
        return dict(self.loop.metrics)

    def set_kernel_callback(
        self, before: NodeCallback | None = None, after: NodeCallback | None = None
    ) -> None:
        """Have `train` and `eval` call these at each node, as `predict` can. It is slow."""
        check_functions(before=before, after=after)
        self.loop.node_callbacks = before, after

    # Settings

    @property
    def context(self) -> Context:
        return self.session.context

    @context.setter
    def context(self, context: Context) -> None:
        self.session.context = context

    def bind_thread(self, if_bind: bool) -> None:
        """Pin the worker threads to cores, or set them free."""
        self.context = dataclasses.replace(self.context, bind_threads=if_bind)

    def load_config(self, path: str | os.PathLike[str]) -> None:
        """Apply every setting of an INI file, or none if one is wrong."""
        configuration.configure(self.state, read_config(path))

    def update_config(self, section: str, config: Mapping[str, Any] | tuple[str, Any]) -> None:
        """Apply a dict of settings, or one (name, value) pair. Values may be text, as in a file."""
        configuration.configure_section(self.state, section, config)

    # Saving

    @property
    def design_json(self) -> str | None:
        """The structure of the design that the model came from, if any. `Design.open` reads it."""
        return stored.json if (stored := self.stored_design) else None

    @property
    def stored_design(self) -> sources.StoredDesign | None:
        return sources.stored_design(self.state, self._stored_design)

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
        return saving.save(self.state, self.stored_design, path, training, key, mode)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        """A deep copy or a pickle is the model's file, opened with the same metrics and context."""
        if self.loop.evaluator:
            raise UnsupportedError("A Model with an eval_network cannot be copied. Make another.")
        options = {"metrics": self.loop.metrics or None, "context": self.session.context}
        return _reopened, (type(self), self.save(), options)

    def __repr__(self) -> str:
        weights = self.session.network.weights().values()
        numbers = sum(int(np.prod(weight.sizes)) for weight in weights)
        return f"<Model of {numbers:,} weights, at step {self.state.position.step:,}>"


def _reopened(cls: type[Model], content: bytes, options: Mapping[str, Any]) -> Model:
    return cls(content, **options)


def _as_network(source: object) -> Network:
    return source.session.network if isinstance(source, Model) else sources.as_network(source)
