"""What the host does around each of attention's kernels."""

from typing import Any

import triton
from torch import Tensor

from lcx.kernels import gpu
from lcx.kernels.attention import tiles
from lcx.kernels.attention.rules import Rules, cuts_tiles
from lcx.kernels.attention.triton.lists import list_tiles, mark
from lcx.kernels.attention.triton.logits import Problem
from lcx.kernels.attention.triton.tilings import Tiling, tiling


class Call:
    """Launches kernels, each with its tile sizes and its lists of tiles, for one q, k and set of rules."""

    def __init__(self, q: Tensor, k: Tensor, rules: Rules, pools_blocks: bool = False) -> None:
        self.q = q
        self.k = k
        self.rules = rules
        self.blocked = pools_blocks or rules.block_mask is not None
        batch, heads, queries, _ = q.shape
        keys = k.shape[2]
        by_index = all(rule is None for rule in (rules.key_mask, rules.q_positions, rules.q_segments))
        self.marks = None if by_index and rules.block_mask is None else mark(q, k, rules)
        window = rules.window if by_index else None
        fine_mask = rules.block_mask if cuts_tiles(rules.block_size) else None
        self.problem = Problem(
            queries=queries,
            keys=keys,
            heads=heads,
            group=heads // k.shape[1],
            scale=rules.scale_for(q),
            causal=True if by_index and rules.causal else None,
            window=min(window, tiles.FARTHEST) if window else None,
            sinks=min(rules.sinks, tiles.FARTHEST) if window and rules.sinks else None,
            slopes=rules.slopes(q),
            tau=rules.tau,
            softcap=None if rules.softcap is None else float(rules.softcap),
            fine_mask=None if fine_mask is None else fine_mask.expand(batch, heads, -1, -1).contiguous(),
            block_size=rules.block_size,
            **{name: None if by_index else getattr(self.marks, name) for name in tiles.Sight._fields},
        )

    def default_tiling(self, kernel: Any) -> Tiling:
        return tiling(kernel.__name__, gpu.padded(self.q.shape[3]), self.q.itemsize, gpu.is_roomy(self.q.device))

    def for_each_query_tile(self, kernel: Any, sizes: Tiling, *arguments: Any, **flags: bool) -> None:
        self._launch(kernel, sizes, self.problem.heads, arguments, flags, by_keys=False)

    def for_each_key_tile(self, kernel: Any, sizes: Tiling, heads: int, *arguments: Any, **flags: bool) -> None:
        self._launch(kernel, sizes, heads, arguments, flags, by_keys=True)

    def fitted(self, sizes: Tiling) -> Tiling:
        """`sizes`, made smaller where the rules need it."""
        held, streamed = (tiles.fitted(size, self.rules.block_size) if self.blocked else size for size in sizes[:2])
        if self.problem.first is not None or self.problem.fine_mask is not None:
            streamed = min(streamed, 64)  # the masks need registers too
        return sizes._replace(held=held, streamed=streamed, warps=sizes.warps if held == sizes.held else 4)

    def streamed(self, tensor: Tensor, sizes: Tiling) -> Any:
        """`tensor` as the argument of a kernel that walks through its tiles."""
        return gpu.described(tensor, self.fitted(sizes).streamed) if sizes.tma else gpu.strided(tensor)

    def _launch(
        self, kernel: Any, sizes: Tiling, heads: int, arguments: tuple[Any, ...], flags: dict[str, bool], by_keys: bool
    ) -> None:
        batch, _, _, d = self.q.shape
        sizes = self.fitted(sizes)
        queries, keys = (sizes.streamed, sizes.held) if by_keys else (sizes.held, sizes.streamed)
        lists = (
            None if self.marks is None else list_tiles(self.q, self.k, self.rules, self.marks, queries, keys, by_keys)
        )
        programs = batch * heads * triton.cdiv(self.problem.keys if by_keys else self.problem.queries, sizes.held)
        gpu.launch(
            kernel, programs, self.q.device, *arguments, *self.problem[:2], self.problem[2:], lists,
            D=d, WIDTH=gpu.padded(d), QUERIES=queries, KEYS=keys, **flags,
            num_warps=sizes.warps, num_stages=sizes.stages,
        )  # fmt: skip
