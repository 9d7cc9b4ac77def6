"""Triton on the simulated GPU: its host code runs, its launches are counted, and the reference gives the numbers."""

from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves

from lcx.kernels import gpu, selfcheck
from lcx.kernels.attention import reference
from lcx.kernels.attention import triton as host
from lcx.kernels.decode import reference as decode_reference
from lcx.kernels.decode import triton as decode_host
from tests.gpu.simulated.counts import record, uncounted

WITHOUT_A_STAND_IN = ("scan", "ssd", "delta", "titans")
_KEYS_OUTSIDE_OPERATORS = torch._C._dispatch_tls_local_exclude_set()


class Launch(NamedTuple):
    kernel: Any
    programs: int
    arguments: tuple
    constants: dict


def install(patch):
    """Stand in for Triton for as long as the `MonkeyPatch` lasts."""
    patch.setattr(gpu, "launch", _launch)
    patch.setattr(selfcheck, "trusted", lambda case, device: case.operator not in WITHOUT_A_STAND_IN)
    patch.setattr(decode_host, "decode", _decoding(decode_host.decode))
    patch.setattr(host, "attention", _filling(host.attention, 4, reference.attention))
    patch.setattr(host, "attention_backward", _filling(host.attention_backward, 8, _gradients))
    patch.setattr(host, "key_weights", _filling(host.key_weights, 4, reference.key_weights))
    patch.setattr(host, "block_maxima", _filling(host.block_maxima, 4, reference.block_maxima))


def keep_launches(patch):
    """A list that gains each `Launch` of a Triton kernel for as long as the `MonkeyPatch` lasts."""
    launches = []

    def launch(kernel, programs, device, *arguments, **constants):
        _launch(kernel, programs, device, *arguments, **constants)
        launches.append(Launch(kernel, programs, arguments, constants))

    patch.setattr(gpu, "launch", launch)
    return launches


def _launch(kernel, programs, device, *arguments, **constants):
    assert all(each.is_cuda for each in tree_leaves(arguments) if isinstance(each, torch.Tensor)), kernel
    record("launch", f"triton {kernel.__name__}")


def _filling(host_code, inputs, numbers):
    """`host_code` takes `inputs` arguments, and then the tensors that its kernels would fill."""

    def both(*arguments):
        host_code(*arguments)
        with uncounted():
            results = numbers(*arguments[:inputs])
            results = results if isinstance(results, tuple) else [results]
            for place, result in zip(arguments[inputs:], results, strict=False):
                place.copy_(result.detach())

    return both


def _gradients(q, k, v, out, lse, dout, dlse, rules):
    """The reference differentiates by autograd, which is off inside an operator."""
    delta = (out.float() * dout.float()).sum(-1) - dlse
    included = torch._C._dispatch_tls_local_include_set()
    with torch._C._ForceDispatchKeyGuard(included, _KEYS_OUTSIDE_OPERATORS), torch.inference_mode(False):
        return reference.attention_gradients(*(x.detach() for x in (q, k, v, lse, dout, delta)), rules)


def _decoding(host_code):
    def both(q, k, v, selection, rules, splits):
        host_code(q, k, v, selection, rules, splits)
        with uncounted():
            return tuple(each.contiguous() for each in decode_reference.decode(q, k, v, selection, rules))

    return both
