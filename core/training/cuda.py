"""Every call that is particular to CUDA. Change them only with a card to test on."""

import os
from collections.abc import Callable

import torch

LANES = 32  # PyTorch has this many streams, and a GPU this many work queues


def prepare() -> int:
    """Call before the process first uses a GPU. Returns the count of cards."""
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", str(LANES))  # else streams share 8 queues
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False  # float32, as on the CPU
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def free_memory(card: int) -> int:
    """In bytes. It raises if this build of PyTorch cannot drive the card."""
    torch.cuda.set_device(card)
    ones = torch.ones(2, 2, device="cuda")
    (ones @ ones).sum().item()
    return torch.cuda.mem_get_info()[0]


def device_of(card: int) -> str:
    """For a worker that measures on this card."""
    prepare()
    return f"cuda:{card}"


class Stream:
    """The calling thread's stream, random state and graph memory. A process has `LANES`."""

    def __init__(self, card: int) -> None:
        torch.cuda.set_device(card)
        self.device = torch.device("cuda", card)
        self.random = torch.Generator("cuda")
        torch.cuda.set_stream(torch.cuda.Stream())
        torch.autograd.set_multithreading_enabled(False)
        self.memory = torch.cuda.graph_pool_handle()
        self.anchor: torch.cuda.CUDAGraph | None = None

    def use_own_random_state(self) -> None:
        torch.cuda.init()
        torch.cuda.default_generators[torch.cuda.current_device()].graphsafe_set_state(self.random)

    def keep_memory(self) -> None:
        """A graph that is never dropped keeps the lane's memory, for every run to reuse."""
        self.anchor = self.anchor or self.capture(torch.zeros(1, device="cuda").zero_)

    def mark(self) -> torch.cuda.Event:
        event = torch.cuda.Event(blocking=True)  # its waiter sleeps
        event.record()
        return event

    def capture(self, work: Callable[[], object]) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        # Not `torch.cuda.graph`, which waits for every other lane.
        graph.capture_begin(self.memory, capture_error_mode="thread_local")
        try:
            work()
        finally:
            graph.capture_end()
        return graph
