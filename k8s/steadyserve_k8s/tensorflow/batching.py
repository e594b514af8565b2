"""Server-side batching."""

from collections.abc import Sequence
from dataclasses import dataclass

from steadyserve_k8s import checks


@dataclass(frozen=True, kw_only=True)
class Batching:
    """Runs concurrent requests as one batch. Every input of every model must have a leading batch dimension.

    Args:
        max_batch_size: Rows in a batch. A request with more rows is rejected.
        timeout_micros: How long a batch that is not full waits for more.
        max_enqueued_batches: Beyond this many waiting batches, requests are rejected.
        threads: Batches that run at once. By default, one for each of the pod's cores.
        allowed_batch_sizes: Pad each batch up to one of these. They rise, and end at ``max_batch_size``.
        pad_variable_length_inputs: Pad the other dimensions too, so that unequal inputs can share a batch.
    """

    max_batch_size: int = 32
    timeout_micros: int = 2000
    max_enqueued_batches: int = 64
    threads: int | None = None
    allowed_batch_sizes: Sequence[int] = ()
    pad_variable_length_inputs: bool = False

    def __post_init__(self) -> None:
        checks.whole_number("max_batch_size", self.max_batch_size, minimum=1)
        checks.whole_number("timeout_micros", self.timeout_micros, minimum=0)
        checks.whole_number("max_enqueued_batches", self.max_enqueued_batches, minimum=1)
        if self.threads is not None:
            checks.whole_number("threads", self.threads, minimum=1)
        sizes = [checks.whole_number("allowed_batch_sizes", size, minimum=1) for size in self.allowed_batch_sizes]
        if sizes and (sizes != sorted(set(sizes)) or sizes[-1] != self.max_batch_size):
            raise ValueError(
                f"allowed_batch_sizes ({sizes}) is not valid; "
                f"list rising sizes that end at max_batch_size ({self.max_batch_size})"
            )
