"""Steps replayed from a CUDA graph. A network this small spends its time launching kernels, and a graph is one launch.

A replay is relied on only after it has matched eager steps, so a failed capture costs speed and never a wrong model.
"""

import logging
from collections.abc import Callable

import torch
from torch import Tensor

from dota_draft.caller import without_garbage_collection
from dota_draft.training.batches import Examples
from dota_draft.training.device import generator_of
from dota_draft.training.step import Step, copy_into

Replay = Callable[[], Tensor]  # one step on whatever the recorded batch's tensors now hold

WARM_UP_STEPS = 3  # optimisers make their state, and libraries their workspaces
CHECKED_STEPS = 3
_TOLERANCE = 0.05  # as a share of a step's change. A GPU adds in no fixed order, and Adam magnifies tiny gradients


def can_be_captured(step: Step) -> bool:
    """A graph repeats kernels and no Python. A user's code may keep state in Python, which no check is sure to see."""
    modules = [type(part).__module__ for part in (*step.network.modules(), *step.optimizers)]
    return all(name.startswith(("torch.", "dota_draft.")) for name in (step.objective.name, *modules))


def record_cuda_graph(step: Step, batch: Examples) -> Replay:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(step.device)
    with torch.cuda.device(step.device):
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # also restores the caller's stream if the capture fails
            step(batch)  # workspaces belong to a stream
            # Freeing another graph would spoil the capture, and the caller's garbage may hold one.
            with without_garbage_collection(), torch.cuda.graph(graph, stream=stream):
                loss = step(batch)
        torch.cuda.current_stream().wait_stream(stream)

    def replay() -> Tensor:
        graph.replay()
        return loss.clone()

    return replay


class CapturedStep:
    """Called like a `Step`. Short batches, and all batches once a capture has failed, are stepped eagerly."""

    def __init__(self, step: Step, record: Callable[[Step, Examples], Replay] = record_cuda_graph) -> None:
        self.step, self.record = step, record
        self.full_batches, self.failure = 0, ""
        self.recorded: list[Tensor] = []  # of the batch that a replay reads
        self.replay: Replay | None = None

    @property
    def trusted(self) -> bool:
        return not self.failure and self.full_batches >= WARM_UP_STEPS + CHECKED_STEPS

    def __call__(self, batch: Examples) -> Tensor:
        if self.failure or len(batch.target) != self.step.full_batch:
            return self.step(batch)
        if self.trusted:
            return self._replay(batch)
        self.full_batches += 1
        if self.full_batches <= WARM_UP_STEPS:
            return self.step(batch)
        return self._step_and_check(batch)

    def close(self) -> None:
        """Free the graph now, even if a traceback still holds this object."""
        self.replay, self.recorded = None, []

    def _replay(self, batch: Examples) -> Tensor:
        assert self.replay
        copy_into(self.recorded, batch.tensors)
        return self.replay()

    def _step_and_check(self, batch: Examples) -> Tensor:
        """Replay, rewind, and step eagerly. The eager step is the one that counts."""
        start = _Moment(self.step)
        try:
            if not self.replay:
                own_copy = batch.clone()
                self.recorded = own_copy.tensors
                with self.step.at_zero_rate():  # so that a rate frozen into the graph cannot pass the check
                    self.replay = self.record(self.step, own_copy)
                start.rewind()
            replayed_loss = self._replay(batch)
        except RuntimeError as error:
            start.rewind()
            self._give_up(str(error).partition("\n")[0] or "the capture failed")
            return self.step(batch)
        replayed = start.changes()
        start.rewind()
        loss = self.step(batch)
        if not torch.isclose(replayed_loss, loss, rtol=1e-3):
            self._give_up("a replay gave another loss")
        for kind, change in start.changes().items():
            if not (replayed[kind] - change).norm() <= _TOLERANCE * change.norm():
                self._give_up(f"a replay gave other {kind}")
        return loss

    def _give_up(self, reason: str) -> None:
        if not self.failure:
            logging.getLogger(__name__).warning("Training without a CUDA graph, and so more slowly: %s", reason)
        self.failure, self.replay = reason, None


class _Moment:
    """A copy of all that a step changes."""

    def __init__(self, step: Step) -> None:
        self.live = step.state()
        self.saved = {kind: [tensor.detach().clone() for tensor in tensors] for kind, tensors in self.live.items()}
        self.generator = generator_of(step.device)
        self.random_state = self.generator.get_state()

    def rewind(self) -> None:
        for kind, tensors in self.live.items():
            copy_into(tensors, self.saved[kind])
        self.generator.set_state(self.random_state)

    @torch.no_grad()
    def changes(self) -> dict[str, Tensor]:
        return {kind: _flat(tensors) - _flat(self.saved[kind]) for kind, tensors in self.live.items()}


def _flat(tensors: list[Tensor]) -> Tensor:
    return torch.cat([tensor.float().flatten() for tensor in tensors])
