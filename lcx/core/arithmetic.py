"""How a run computes on a GPU: its number formats, and whether its sums keep a fixed order.

torch holds these as flags of the whole process, so each is set for a block and then put back. On a CPU none is touched.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeVar

import torch
from torch.utils import deterministic as deterministic_mode

Format = Literal["float64", "float32", "tf32", "bfloat16", "float16"]
"""That of matrix products and convolutions. Weights are float32 under all but the first."""

FORMATS: dict[str, Format] = {
    "64-true": "float64",
    "32-true": "float32",
    "tf32": "tf32",
    "bf16-mixed": "bfloat16",
    "16-mixed": "float16",
}
"""By the value of `trainer.precision`."""
AUTOCAST = {"bfloat16": torch.bfloat16, "float16": torch.float16}

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Arithmetic:
    """The formats of a run's training steps and of its scores and predictions, on one device."""

    device: torch.device
    training: Format
    scoring: Format
    deterministic: bool

    @classmethod
    def choose(cls, precision: str, fastest: Format, device: torch.device, *, deterministic: bool) -> Self:
        """What `trainer.precision` means on `device`, for a task that can train in the format `fastest`.

        `auto` scores in float32, since coarser rounding would make a score depend on the size of its batch.
        """
        training = fastest if precision == "auto" else FORMATS[precision]
        if precision in ("auto", "tf32") and not has_fast_formats(device):
            training = "float32"
        scoring = "float32" if precision == "auto" else training
        return cls(device=device, training=training, scoring=scoring, deterministic=deterministic)

    @contextmanager
    def scoring_flags(self) -> Iterator[None]:
        """torch's flags for all that is not a training step. By its own default, convolutions would round to TF32."""
        with ExitStack() as stack:
            if self.device.type == "cuda":
                stack.enter_context(_tf32(self.scoring == "tf32"))
                stack.enter_context(_fixed_convolutions() if self.deterministic else nullcontext())
            yield

    @contextmanager
    def training_flags(self) -> Iterator[None]:
        """torch's flags for a forward or a backward pass of training."""
        with ExitStack() as stack:
            if self.device.type == "cuda":
                stack.enter_context(_tf32(self.training == "tf32"))
                stack.enter_context(self.fixed_order())
            yield

    @contextmanager
    def fixed_order(self) -> Iterator[None]:
        """Have torch use its deterministic operators. One that has no such form still runs, with a warning."""
        if self.device.type != "cuda" or not self.deterministic:
            yield
            return
        mode = torch.get_deterministic_debug_mode()
        torch.set_deterministic_debug_mode(mode or "warn")
        try:
            # torch would otherwise fill each new tensor, at one more launch.
            with _setting(deterministic_mode, "fill_uninitialized_memory", False), _fixed_convolutions():
                yield
        finally:
            torch.set_deterministic_debug_mode(mode)

    def autocast(self, number_format: Format) -> AbstractContextManager[Any]:
        """The context of a forward pass in that format, on a GPU."""
        if self.device.type != "cuda" or number_format not in AUTOCAST:
            return nullcontext()
        # A weight that was cached in a pass without gradients would get none in the next.
        return torch.autocast("cuda", AUTOCAST[number_format], cache_enabled=False)


def has_fast_formats(device: torch.device) -> bool:
    """Whether the device has TF32 and bfloat16 in hardware, as NVIDIA's do from Ampere on."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


@contextmanager
def _setting(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def _fixed_convolutions() -> Iterator[None]:
    with _setting(torch.backends.cudnn, "deterministic", True), _setting(torch.backends.cudnn, "benchmark", False):
        yield


@contextmanager
def _tf32(is_allowed: bool) -> Iterator[None]:
    """torch has older and newer flags for this. Setting the older sets both, and Lightning reads those."""
    backends: Any = torch.backends
    operators = (backends.cuda.matmul, backends.mkldnn.matmul, backends.cudnn.conv, backends.cudnn.rnn)
    newer = [each.fp32_precision for each in operators]
    products = _older_flag(torch.get_float32_matmul_precision, "highest")
    convolutions = _older_flag(lambda: backends.cudnn.allow_tf32, True)
    torch.set_float32_matmul_precision("high" if is_allowed else "highest")
    backends.cudnn.allow_tf32 = is_allowed
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(products)
        backends.cudnn.allow_tf32 = convolutions
        for each, before in zip(operators, newer, strict=True):
            each.fp32_precision = before


def _older_flag(read: Callable[[], T], default: T) -> T:
    """torch refuses to read an older flag once the caller has set a newer one against it."""
    try:
        return read()
    except RuntimeError:
        return default
