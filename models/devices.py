"""Training on a GPU: moving a network there, and replaying its step as one CUDA graph."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from models.tables import Table
from recmill.errors import InputError

WARM_UP = 3


def chosen(setting: str, threads: int) -> torch.device:
    """One thread asks for results that repeat exactly, which a GPU's do not."""
    if setting == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "device: torch finds no GPU. Install its CUDA build, or set `device: auto`."
        )
    wanted = setting == "cuda" or (setting == "auto" and threads > 1 and torch.cuda.is_available())
    return torch.device("cuda" if wanted else "cpu")


def has_bf16(device: torch.device | None = None) -> bool:
    """Where the processor lacks it, bf16 is emulated and slower than float32."""
    if device and device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def move(network: nn.Module, device: torch.device) -> None:
    """As `network.to`, and also the tensors that its modules hold as attributes."""

    def moved(value: Any) -> Any:
        if isinstance(value, list) and value and isinstance(value[0], Tensor):
            return list(map(moved, value))
        return value.detach().to(device) if isinstance(value, Tensor) else value

    for module in network.to(device).modules():
        if isinstance(module, Table):
            module.sums = torch.zeros(0)  # Room to work in, which is not worth a copy.
        vars(module).update({name: moved(value) for name, value in vars(module).items()})


class Replayed:
    """`step`, which on a GPU is recorded once and then replayed with one launch.

    A step whose shapes depend on its data, as a history's do, waits for the GPU at some point.
    That cannot be recorded, so the first steps are watched for it.
    """

    def __init__(self, step: Callable[[Tensor], None], network: nn.Module, size: int) -> None:
        self.step, self.size, self.seen, self.waits = step, size, 0, False
        self.graph: torch.cuda.CUDAGraph | None = None
        held = (value for module in network.modules() for value in vars(module).values())
        self.generators = [value for value in held if isinstance(value, torch.Generator)]

    def _watch(self, batch: Tensor) -> None:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                self.step(batch)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        # The very first step sets up the optimiser.
        self.waits = self.seen > 0 and any(
            "called a synchronizing" in str(w.message) for w in caught
        )
        self.seen += 1

    def __call__(self, batch: Tensor) -> None:
        if not batch.is_cuda or self.waits or len(batch) != self.size:
            return self.step(batch)
        if self.seen < WARM_UP:
            return self._watch(batch)
        if not self.graph:
            self.graph, self.batch = torch.cuda.CUDAGraph(), batch.clone()
            for generator in self.generators:
                self.graph.register_generator_state(generator)
            self.graph.capture_begin()
            self.step(self.batch)
            self.graph.capture_end()
        self.batch.copy_(batch)
        self.graph.replay()


@contextmanager
def working_on(network: nn.Module, device: torch.device) -> Iterator[None]:
    """The network is on the device within this, and on the CPU after it."""
    if device.type == "cpu":
        yield
        return
    with torch.cuda.stream(torch.cuda.Stream()):  # The default stream cannot be recorded.
        move(network, device)
        yield
        move(network, torch.device("cpu"))


def side_by_side(steps: list[Callable[[], object]], on_gpu: bool) -> None:
    """Steps that do not depend on each other. A recorded graph runs them at the same time."""
    if not (on_gpu and torch.cuda.is_current_stream_capturing()):
        for step in steps:
            step()
        return
    main = torch.cuda.current_stream()
    streams = [torch.cuda.Stream() for _ in steps]
    for stream in streams:
        stream.wait_stream(main)
    for stream, step in zip(streams, steps, strict=True):
        with torch.cuda.stream(stream):
            step()
    for stream in streams:
        main.wait_stream(stream)
