"""Lightning's Trainer, set up for one run and kept from changing the caller's process."""

import io
import os
import re
import signal
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import ModelSummary, ProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.plugins.io import TorchCheckpointIO
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from dota_draft.caller import changed_environment, silenced
from dota_draft.errors import UserError
from dota_draft.home import replacing
from dota_draft.named_code import call_target
from dota_draft.training.device import without_cuda

_RESERVED = re.compile(
    r"(val|trainval|test|on|later|earlier|curve|scoring|history|callback|advantage)/"
    r"|train/(epochs|matches_per_s|seconds|teacher_seconds)$"
)


def build_callbacks(nodes: Mapping[str, Any]) -> list[pl.Callback]:
    """From one `_target_` node, or from several under any names."""
    if "_target_" in nodes:
        nodes = {"_target_": nodes}
    callbacks = []
    for name, node in nodes.items():
        if not isinstance(node, Mapping) or "_target_" not in node:
            raise UserError(f"callbacks.{name} needs a _target_, such as pytorch_lightning.callbacks.EarlyStopping.")
        try:
            callback = call_target(node)
        except (MisconfigurationException, ValueError) as error:
            raise UserError(f"Cannot build callbacks.{name}: {error}") from None
        if not isinstance(callback, pl.Callback):
            raise UserError(f"callbacks.{name} must be a pytorch_lightning.Callback, and {node['_target_']} is not.")
        callbacks.append(callback)
    return callbacks


class LatestValues(Logger):
    """Keeps the latest of each value that callbacks log, until the epoch's curves take them."""

    name = "lightning_logs"
    version = ""

    def __init__(self) -> None:
        super().__init__()
        self.values: dict[str, Any] = {}

    def curves(self, trainer: pl.Trainer) -> dict[str, float]:
        """The logged values that are numbers. A name that the run itself uses is moved under `callback/`."""
        curves = {}
        for name, value in (self.values | trainer.callback_metrics).items():
            if name not in ("epoch", "train/log_loss"):  # Lightning's own, and the module's
                with suppress(TypeError, ValueError, RuntimeError, OverflowError):
                    curves[f"callback/{name}" if _RESERVED.match(str(name)) else str(name)] = float(value)
        return curves

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.values.update(metrics)

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """A run records its own settings."""


class _AtomicCheckpoints(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        contents = io.BytesIO()
        torch.save(checkpoint, contents)  # into a file, torch would report a full disk as a RuntimeError
        with replacing(Path(path)) as scratch:
            scratch.write_bytes(contents.getvalue())


def _intact(checkpoint: Path | None) -> bool:
    """Whether the checkpoint's zip checksums hold. If not, training starts again, and ends with the same weights."""
    if checkpoint is None or not zipfile.is_zipfile(checkpoint):
        return False
    with zipfile.ZipFile(checkpoint) as archive:
        return archive.testzip() is None


class _CallersSignals(pl.Callback):
    """Lightning turns SIGTERM into exit status 0, and ignores SIGINT for good after a Ctrl-C."""

    def __init__(self) -> None:
        self.handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore(self) -> None:
        for number, handler in self.handlers.items():
            if handler is not None and signal.getsignal(number) is not handler:
                signal.signal(number, handler)

    def on_train_start(self, *_: object) -> None:
        self.restore()


@contextmanager
def _quietly() -> Iterator[None]:
    """Without Lightning's tips on loggers, workers and idle GPUs."""
    with silenced("pytorch_lightning"), silenced("lightning_fabric"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        yield


@contextmanager
def _on_card(device: torch.device) -> Iterator[None]:
    """Lightning would leave it as the current card, and have the caller's later processes number the cards anew."""
    order = os.environ.get("CUDA_DEVICE_ORDER", "FASTEST_FIRST")  # CUDA's default
    with torch.cuda.device(device), changed_environment({"CUDA_DEVICE_ORDER": order}):
        yield


def run_trainer(
    module: pl.LightningModule,
    epochs: int,
    device: torch.device,
    callbacks: list[pl.Callback],
    logger: Logger | None,
    checkpoint: Path | None,
) -> None:
    """Resumes from a sound `checkpoint`. One of `callbacks` must be a `Checkpoint`, or Lightning adds its own."""
    cards = [device.index] if device.type == "cuda" else []
    signals = _CallersSignals()
    with _quietly(), _on_card(device) if cards else without_cuda(), torch.random.fork_rng(cards), torch.enable_grad():
        try:
            trainer = pl.Trainer(
                accelerator=device.type,
                devices=cards or 1,
                max_epochs=epochs,
                callbacks=[signals, *callbacks],
                plugins=[_AtomicCheckpoints(), LightningEnvironment()],  # one process, also inside a Slurm job
                logger=logger or False,
                log_every_n_steps=1,
                enable_progress_bar=any(isinstance(callback, ProgressBar) for callback in callbacks),
                enable_model_summary=any(isinstance(callback, ModelSummary) for callback in callbacks),
            )
            trainer.fit(module, ckpt_path=checkpoint if _intact(checkpoint) else None, weights_only=True)
        except MisconfigurationException as error:
            raise UserError(f"Lightning refused a callback: {error}") from None
        except SystemExit as ended:
            if isinstance(ended.__context__, KeyboardInterrupt):  # Lightning's translation of Ctrl-C
                raise KeyboardInterrupt from None
            raise
        finally:
            signals.restore()
