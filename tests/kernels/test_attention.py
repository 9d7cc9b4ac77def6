import pytest
import torch
from torch.nn import functional as F

from lcx.kernels.attention import attention

SHAPES = [(1, 1, 4), (15, 15, 4), (17, 17, 8), (42, 42, 3), (1, 33, 4), (20, 50, 1), (40, 9, 4), (33, 33, 64)]


def inputs(queries, keys, d, dtype=torch.float64):
    torch.manual_seed(queries)
    q, kv = torch.randn(2, queries, 3, d), torch.randn(2, keys, 2, 3, d)
    return [tensor.to(dtype).transpose(1, 2).requires_grad_() for tensor in (q, *kv.unbind(2))]


def with_gradients(tensors, **options):
    out, lse = attention(*tensors, **options)
    loss = (out * out.detach().cos()).sum() + lse.nan_to_num(neginf=0).sin().sum()
    return [out, lse, *torch.autograd.grad(loss, tensors)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-11), (torch.float32, 3e-5)])
def test_cpu_equals_the_float64_reference_with_all_gradients(shape, causal, padded, dtype, tolerance):
    key_mask = torch.rand(2, shape[1], generator=torch.Generator().manual_seed(0)) > 0.5 if padded else None
    fast = with_gradients(inputs(*shape, dtype), causal=causal, key_mask=key_mask, backend="cpu")
    plain = with_gradients(inputs(*shape), causal=causal, key_mask=key_mask, backend="reference")
    torch.testing.assert_close(fast, plain, rtol=tolerance, atol=tolerance, check_dtype=False)


@pytest.mark.parametrize("causal", [False, True])
def test_reference_equals_torch(causal):
    q, k, v = inputs(19, 19, 8)
    ours, _ = attention(q, k, v, causal=causal, backend="reference")
    torch.testing.assert_close(ours, F.scaled_dot_product_attention(q, k, v, is_causal=causal))


def test_a_short_causal_query_is_the_end_of_the_whole():
    q, k, v = inputs(30, 30, 4)
    torch.testing.assert_close(
        attention(q[:, :, -3:], k, v, causal=True)[0], attention(q, k, v, causal=True)[0][:, :, -3:]
    )


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_a_query_that_sees_no_key_gives_zeros(backend):
    blind = torch.zeros(2, 5, dtype=torch.bool)
    out, lse, *gradients = with_gradients(inputs(5, 5, 4), causal=False, key_mask=blind, backend=backend)
    assert lse.isneginf().all()
    assert not any(tensor.any() for tensor in (out, *gradients))


def test_a_nan_is_not_hidden():
    q, k, v = (tensor.detach() for tensor in inputs(5, 5, 4, torch.float32))
    k[0, 0, 2, 0] = torch.nan
    out, _ = attention(q, k, v, causal=False)
    assert out[0, 0].isnan().all()
    assert out[1].isfinite().all()


def test_a_wrong_shape_is_named():
    q, k, v = inputs(5, 6, 4)
    with pytest.raises(ValueError, match=r"got \[2, 3, 5, 4\], \[2, 3, 6, 4\] and \[2, 3, 5, 4\]"):
        attention(q, k, v[:, :, :5], causal=False)
    with pytest.raises(ValueError, match=r"key_mask must be boolean \[2, 6\]"):
        attention(q, k, v, causal=False, key_mask=torch.ones(2, 6))
