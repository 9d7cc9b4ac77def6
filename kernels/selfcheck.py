"""Each kernel against its float64 reference, on the hardware at hand. `lcx doctor` and `backend=auto` rely on it."""

import functools
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lcx.kernels.attention import attention, attention_output, block_maxima, key_weights
from lcx.kernels.backend import SDPA, use_backend
from lcx.kernels.compile_time import compiling
from lcx.kernels.decode import decode
from lcx.kernels.delta import gated_delta_rule
from lcx.kernels.scan import selective_scan_with_state
from lcx.kernels.ssd import chunked_scan
from lcx.kernels.titans import Gates, State, write_and_read

logger = logging.getLogger(__name__)

# Of the largest error, as a share of the result's largest value.
TOLERANCE = {torch.float64: 1e-10, torch.float32: 2e-4, torch.float16: 5e-3, torch.bfloat16: 4e-2}
BATCH, HEADS, KEY_HEADS, QUERIES, KEYS = 1, 2, 1, 150, 203  # more than one tile, and a multiple of none
EVERY_RULE = ("causal", "key_mask", "q_positions", "q_segments", "window", "alibi", "tau", "softcap", "sink_logits")
EVERY_DECODING_RULE = ("causal", "q_positions", "window", "alibi", "tau", "softcap", "sink_logits", "slots")
# Options of a case of `attention_output`. SDPA runs other code for each.
SQUARE, ONE_QUERY, NO_GRADIENTS = "square", "one_query", "no_gradients"


class Case(NamedTuple):
    operator: str
    dtype: torch.dtype
    size: int  # of a head, of a scan's state, or of Titans' chunk
    options: tuple[str, ...] = ()  # as `Rules.in_use` names them

    def __str__(self) -> str:
        options = "every option" if len(self.options) > 2 else ", ".join(self.options)
        return f"{self.operator:17}{str(self.dtype).removeprefix('torch.'):9}size {self.size:<4}{options}"


class Verdict(NamedTuple):
    passed: bool
    detail: str


def cases(dtype: torch.dtype, backend: str = "triton") -> Iterator[Case]:
    """Enough to run every kernel of a back end, and every option of each."""
    if backend in SDPA:
        yield Case("attention_output", dtype, 128, ("causal", SQUARE))
        yield Case("attention_output", dtype, 64, ("causal", ONE_QUERY))
        as_masks = (rule for rule in EVERY_RULE if rule not in ("tau", "softcap"))
        yield Case("attention_output", dtype, 64, (*as_masks, "block_mask"))
        return
    yield Case("attention", dtype, 4)
    yield Case("attention", dtype, 128, ("causal",))
    yield Case("attention", dtype, 64, ("causal", "block_mask"))
    yield Case("attention", dtype, 64, EVERY_RULE)
    yield Case("key_weights", dtype, 64, ("causal",))
    yield Case("block_maxima", dtype, 64, ("causal",))
    yield Case("block_maxima", dtype, 16, ("block_mask", "fine_blocks"))
    yield Case("decode", dtype, 128, ("causal",))
    yield Case("decode", dtype, 64, EVERY_DECODING_RULE)
    yield Case("scan", dtype, 16)
    yield Case("ssd", dtype, 64)
    yield Case("delta", dtype, 64)
    yield Case("titans", dtype, 64)


@functools.cache
def trusted(case: Case, device: torch.device) -> bool:
    """Whether Triton passes this case on this device. If not, warns once."""
    # A new thread starts clear of the caller's inference mode, autocast and activation checkpointing.
    with compiling(), ThreadPoolExecutor(1) as pool:
        verdict = pool.submit(judge, case, "triton", device).result()
    if not verdict.passed:
        logger.warning(
            f"The Triton {case.operator} kernel failed its check on {device} ({verdict.detail}). Plain PyTorch "
            "runs in its place, which takes more time. `lcx doctor` checks every kernel."
        )
    return verdict.passed


def judge(case: Case, backend: str, device: torch.device) -> Verdict:
    expected = run(case, "reference", torch.device("cpu"), torch.float64)
    try:
        results = [result.cpu() for result in run(case, backend, device, case.dtype)]
    except Exception as error:  # whatever a compiler or a driver throws
        return Verdict(False, f"{type(error).__name__}: {str(error).strip().rpartition(chr(10))[2]}")
    errors = [
        (result.double().where(result != exact, 0) - exact.where(result != exact, 0)).abs().max()
        / exact.nan_to_num(neginf=0).abs().max()
        for result, exact in zip(results, expected, strict=True)
    ]
    worst = torch.stack(errors).max().item()
    return Verdict(worst <= TOLERANCE[case.dtype], f"error {worst:.1e}")


def run(case: Case, backend: str, device: torch.device, dtype: torch.dtype) -> list[Tensor]:
    """The results and all gradients, from inputs that are rounded to the case's dtype and then given in `dtype`."""
    generator = torch.Generator().manual_seed(0)

    def draw(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, device="cpu").to(case.dtype).to(device, dtype)

    # If a backward pass asked for this check, autograd's thread for the device is busy waiting for it.
    with use_backend(backend), torch.autograd.set_multithreading_enabled(False):
        return _RUNS[case.operator](case, draw)


def _attention(case: Case, draw: Callable[..., Tensor]) -> list[Tensor]:
    q, k, v = draw(BATCH, HEADS, QUERIES, case.size), *draw(2, BATCH, KEY_HEADS, KEYS, case.size)
    return _with_gradients(functools.partial(attention, **rules(case, draw)), [q, k, v], draw)


def _attention_output(case: Case, draw: Callable[..., Tensor]) -> list[Tensor]:
    queries = KEYS if SQUARE in case.options else 1 if ONE_QUERY in case.options else QUERIES
    inputs = [draw(BATCH, HEADS, queries, case.size), *draw(2, BATCH, KEY_HEADS, KEYS, case.size)]
    attend = functools.partial(attention_output, **rules(case, draw, HEADS, queries))
    if NO_GRADIENTS in case.options:
        return [attend(*inputs)]
    return _with_gradients(lambda *tensors: [attend(*tensors)], inputs, draw)


def _summary(case: Case, draw: Callable[..., Tensor]) -> list[Tensor]:
    q, k = draw(BATCH, HEADS, QUERIES, case.size), draw(BATCH, KEY_HEADS, KEYS, case.size)
    arguments = (q, k, draw(BATCH, HEADS, QUERIES))
    options = rules(case, draw)
    if case.operator == "key_weights":
        return [*key_weights(*arguments, **options)]
    return [block_maxima(*arguments, **options)]


def _decode(case: Case, draw: Callable[..., Tensor]) -> list[Tensor]:
    q, k, v = draw(BATCH, 2 * HEADS, 2, case.size), *draw(2, KEYS, case.size)
    options = rules(case, draw, 2 * HEADS, 2)
    spans = torch.tensor([[[0, 170]], [[170, 33]]], device=q.device)
    if "slots" in case.options:
        options["slots"] = (torch.arange(2 * 90, device=q.device) * 7 % KEYS - 1).view(BATCH, 2, 90)
    else:
        options["starts"], options["lengths"] = spans
    return [*decode(q, k, v, splits=2, **options)]


def _scan(case: Case, draw: Callable[..., Tensor]) -> list[Tensor]:
    x, delta = draw(2, BATCH, 21, 32)
    B, C = draw(2, BATCH, 21, case.size)
    inputs = [x, delta.abs() / 8, -draw(32, case.size).abs(), B, C, draw(32), draw(BATCH, 32, case.size)]
    return _with_gradients(lambda *tensors: selective_scan_with_state(*tensors[:6], state=tensors[6]), inputs, draw)


def _ssd(case: Case, draw: Callable[..., Tensor]) -> list[Tensor]:
    x = draw(BATCH, 81, HEADS, case.size)
    delta = draw(BATCH, 81, HEADS)
    B, C = draw(2, BATCH, 81, 1, case.size)
    inputs = [x, delta.abs() / 8, -draw(HEADS).abs(), B, C, draw(HEADS), draw(BATCH, HEADS, case.size, case.size)]
    return _with_gradients(lambda *tensors: chunked_scan(*tensors[:6], state=tensors[6]), inputs, draw)


def _delta(case: Case, draw: Callable[..., Tensor]) -> list[Tensor]:
    q, k, v = draw(3, BATCH, 81, HEADS, case.size)
    log_decay, beta = draw(2, BATCH, 81, HEADS).abs() / 4
    k = k / 2 ** (case.size.bit_length() // 2)  # of about unit length, by a factor that rounds nothing
    inputs = [q, k, v, -log_decay / 8, beta, draw(BATCH, HEADS, case.size, case.size)]
    return _with_gradients(lambda *tensors: gated_delta_rule(*tensors[:5], state=tensors[5]), inputs, draw)


def _titans(case: Case, draw: Callable[..., Tensor]) -> list[Tensor]:
    """Two chunks and a token, through a memory whose hidden layer is wider than a slice."""

    def operator(*tensors: Tensor) -> list[Tensor]:
        state = State([*tensors[6:8]], [*tensors[8:]])
        read, state = write_and_read(tensors[0], tensors[1], tensors[2], Gates(*tensors[3:6]), state, case.size)
        return [read, *state.weights, *state.momenta]

    q, k, v = draw(3, BATCH, 2 * case.size + 1, HEADS, 16) / 4
    theta, log_eta, log_kept = draw(3, *q.shape[:3]).abs()
    matrices = [draw(BATCH, HEADS, *shape) / scale for scale in (4, 64) for shape in ((16, 48), (48, 16))]
    return _with_gradients(operator, [q, k, v, theta / 256, -log_eta, -log_kept / 256, *matrices], draw)


_RUNS = {
    "attention": _attention,
    "attention_output": _attention_output,
    "key_weights": _summary,
    "block_maxima": _summary,
    "decode": _decode,
    "scan": _scan,
    "ssd": _ssd,
    "delta": _delta,
    "titans": _titans,
}


def rules(
    case: Case, draw: Callable[..., Tensor], heads: int = HEADS, queries: int = QUERIES, keys: int = KEYS
) -> dict[str, Any]:
    """Made-up values for the case's options of attention."""
    noise = draw(keys)
    index = torch.arange(keys, device=noise.device)
    q_index = torch.arange(keys - queries, keys, device=noise.device)
    block_size = 7 if "fine_blocks" in case.options else 64
    choices: dict[str, dict[str, Any]] = {
        "key_mask": {"key_mask": noise > -1},
        "q_positions": {"q_positions": 2 * q_index, "k_positions": 2 * index},
        "q_segments": {"q_segments": q_index // 70 - 1, "k_segments": index // 70 - 1},
        "window": {"window": 90, "sinks": 3},
        "alibi": {"alibi": draw(heads).abs() / 16},
        "tau": {"tau": 10.0},
        "softcap": {"softcap": 2.0},
        "sink_logits": {"sink_logits": draw(heads) + 2},
        "block_mask": {"block_mask": draw(BATCH, heads, -(-queries // block_size), -(-keys // block_size)) > -0.5},
        "fine_blocks": {"block_size": block_size},
    }
    chosen = {key: value for option in case.options for key, value in choices.get(option, {}).items()}
    return {"causal": "causal" in case.options, **chosen}


def _with_gradients(operator: Callable[..., Any], inputs: list[Tensor], draw: Callable[..., Tensor]) -> list[Tensor]:
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    results = operator(*inputs)
    upstream = [draw(*result.shape).to(result.dtype) for result in results]
    return [*(result.detach() for result in results), *torch.autograd.grad(results, inputs, upstream)]
