"""What the Triton kernels share: how they are launched, and how they reach a tile of a strided tensor."""

import time
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from lcx.kernels.backend import interpreted
from lcx.kernels.compile_time import compiled_since

INTERPRETED = tl.constexpr(interpreted())
LOG2_E = tl.constexpr(1.4426950408889634)
LN_2 = tl.constexpr(0.6931471805599453)
INF = tl.constexpr(float("inf"))

_launched: set[tuple[str, torch.device]] = set()


class Strided(NamedTuple):
    """A tensor [batch, heads, rows, columns] with dense columns, and its other strides."""

    data: Any
    batch: int
    head: int
    row: int
    factor: int = 1  # by which `batch` and `head` are greater than the strides. Triton compiles a 1 away


def dense(tensor: Tensor) -> Tensor:
    """With dense columns. Offsets within a tile are 32-bit, so rows that lie too far apart for that are copied too."""
    if (tensor.stride(3) != 1 and tensor.shape[3] > 1) or (tensor.stride(2) >= 2**23 and tensor.shape[2] > 1):
        return tensor.contiguous()
    return tensor


def strided(tensor: Tensor) -> Strided:
    tensor = dense(tensor)
    batch, head, row, _ = tensor.stride()
    if batch % 16 == head % 16 == row % 16 == 0:
        return Strided(tensor, batch, head, row)
    # Triton compiles anew where a stride becomes a multiple of 16, as these two would at some lengths.
    return Strided(tensor, 16 * batch, 16 * head, row, factor=16)


def can_describe(tensor: Tensor) -> bool:
    """Whether the layout suits Hopper's tensor memory accelerator (TMA), which wants every row aligned to 16 bytes."""
    *outer, inner = tensor.stride()
    is_aligned = all(stride > 0 and stride * tensor.itemsize % 16 == 0 for stride in outer)
    return inner == 1 and is_aligned and tensor.data_ptr() % 16 == 0


def described(tensor: Tensor, rows: int) -> TensorDescriptor:
    """A tensor [batch, heads, rows, columns], for TMA to copy in tiles of this many rows."""
    return TensorDescriptor.from_tensor(tensor, [1, 1, rows, padded(tensor.shape[3])])


def launch(kernel: Any, programs: int, device: torch.device, *arguments: Any, **constants: Any) -> None:
    """The grid has one axis, since the others end at 65,535 and batch times heads need not."""
    began = time.perf_counter()
    with torch.cuda.device(device if device.type == "cuda" else -1):
        binary = kernel[(programs,)](*arguments, **constants, enable_fp_fusion=True)
    # A launch does not wait for the GPU, so the time of a binary's first is that of compiling and loading it.
    if binary is not None and (binary.hash, device) not in _launched:  # the interpreter has no binaries
        _launched.add((binary.hash, device))
        compiled_since(began)


def is_roomy(device: torch.device) -> bool:
    """Whether a program may have Hopper's 227 KB of shared memory. Others are held to the 99 KB that Ampere allows."""
    return device.type != "cuda" or torch.cuda.get_device_capability(device)[0] in (9, 10)


def padded(size: int) -> int:
    """The side of a tile that holds `size` values and that `tl.dot` takes."""
    return max(16, triton.next_power_of_2(size))


@triton.jit
def load_tile(
    tensor: Strided, b: tl.tensor, h: tl.tensor, first: tl.tensor, rows: tl.tensor, columns: tl.tensor,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, left: tl.tensor = 0,
) -> tl.tensor:  # fmt: skip
    """The tile at tensor[b, h, first, left], with zeros past the tensor's `rows` and `columns`. b and h are 64-bit.

    `tensor` may also come from `described`.
    """
    if isinstance(tensor, tl.tensor_descriptor):
        tile = tensor.load([b.to(tl.int32), h.to(tl.int32), first, left]).reshape(ROWS, COLUMNS)
    else:
        row = tl.arange(0, ROWS)[:, None]
        column = left + tl.arange(0, COLUMNS)[None, :]
        is_inside = (row < rows - first) & (column < columns)
        tile = tl.load(_corner(tensor, b, h, first) + (row * tensor.row + column), is_inside, other=0)
    return tile


@triton.jit
def store_tile(
    tensor: Strided,
    b: tl.tensor,
    h: tl.tensor,
    first: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    tile: tl.tensor,
    left: tl.tensor = 0,
) -> None:
    row, column = tl.arange(0, tile.shape[0])[:, None], left + tl.arange(0, tile.shape[1])[None, :]
    corner = _corner(tensor, b, h, first)
    tl.store(corner + (row * tensor.row + column), tile, (row < rows - first) & (column < columns))


@triton.jit
def _corner(tensor: Strided, b: tl.tensor, h: tl.tensor, first: tl.tensor) -> tl.tensor:
    head = (b * tensor.batch + h * tensor.head) // tensor.factor
    return tensor.data + head + tl.cast(first, tl.int64) * tensor.row


@triton.jit
def dot(a: tl.tensor, b: tl.tensor, onto: tl.tensor = None) -> tl.tensor:
    """In float32, three TF32 products stand for one, which keeps float32's accuracy on tensor cores."""
    return tl.dot(a, b, onto, input_precision="tf32x3")
