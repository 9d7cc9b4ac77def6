"""Attention over a split sequence, against the formula on the whole one."""

import itertools

import pytest
import torch

from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.core.sequence import unsplit
from lcx.kernels.attention import attention
from lcx.parallel.layout import Layout
from lcx.parallel.plan import Workload, estimates
from lcx.parallel.startrail import Route, StarTrail, team_sizes
from lcx.parallel.ulysses import Ulysses
from tests.helpers import slow
from tests.parallel.cases import Case, attend
from tests.parallel.ranks import on_processes, on_threads

PLAIN = {"backend": "reference"}  # many threads would take turns at the CPU kernels


def assert_dense(results, case):
    *inputs, dout = (each.transpose(1, 2) for each in case.tensors())
    q, k, v = inputs = [each.requires_grad_() for each in inputs]
    if case.rules.keys() - PLAIN.keys():
        out = attention(q, k, v, causal=case.causal, **case.rules | PLAIN)[0]
    else:
        out = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=case.causal, enable_gqa=True)
    expected = [each.transpose(1, 2) for each in (out.detach(), *torch.autograd.grad(out, inputs, dout))]
    for got, _ in results:
        torch.testing.assert_close(got, expected, rtol=0, atol=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize(
    "parallelism",
    [
        StarTrail(ranks=4, team_size=2),
        StarTrail(ranks=4),
        StarTrail(ranks=8, team_size=2),
        StarTrail(ranks=12, team_size=2),
        StarTrail(ranks=9, team_size=3),
        Ulysses(ranks=4),
    ],
    ids=repr,
)
def test_real_processes_give_dense_outputs_and_gradients(parallelism):
    case = Case(length=101, key_heads=2)
    assert_dense(on_processes(parallelism, attend, case), case)


@pytest.mark.parametrize(
    ("ranks", "team"), [(3, 1), (4, 1), (8, 2), (12, 2), (16, 4), (18, 3), slow(64, 4), slow(64, 8)]
)
@pytest.mark.parametrize("causal", [True, False])
def test_any_number_of_ranks_gives_dense_outputs_and_gradients(ranks, team, causal):
    case = Case(length=4 * ranks - 3, causal=causal, key_heads=2, rules=PLAIN)
    assert_dense(on_threads(StarTrail(ranks=ranks, team_size=team), attend, case), case)


@pytest.mark.parametrize("parallelism", [StarTrail(ranks=12, team_size=2), Ulysses(ranks=4)], ids=repr)
@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize(
    ("length", "rules"),
    [(50, {"window": 5, "sinks": 2}), (50, {"tau": 3.0}), (50, {"alibi": torch.tensor([0.5, 0.2, 0.1, 0])}), (3, {})],
    ids=["window", "scale-invariant", "alibi", "fewer tokens than ranks"],
)
def test_rules_of_distance_see_the_whole_sequences_positions(parallelism, causal, length, rules):
    case = Case(length=length, causal=causal, key_heads=1, rules=rules | PLAIN)
    assert_dense(on_threads(parallelism, attend, case), case)


@pytest.mark.parametrize("parallelism", [StarTrail(ranks=8, team_size=2), Ulysses(ranks=4)], ids=repr)
def test_learned_sinks_count_once_and_the_ranks_gradients_for_them_add_up(parallelism):
    sinks = torch.tensor([-1.0, 0.5, 2, 4], dtype=torch.float64, requires_grad=True)
    case = Case(length=29, key_heads=2, rules={"softcap": 1.5, "sink_logits": sinks} | PLAIN)
    assert_dense(on_threads(parallelism, attend, case), case)

    def sinks_gradient(split_sequence, _traffic):
        part = split_sequence(case.length, causal=True)
        *inputs, dout = (part.take(each).transpose(1, 2) for each in case.tensors())
        out = part.context(Context()).attend(*inputs, causal=True, **case.rules)[0]
        return torch.autograd.grad(out, sinks, dout)[0]

    torch.testing.assert_close(sum(on_threads(parallelism, sinks_gradient)), sinks_gradient(unsplit, None))


@pytest.mark.parametrize(
    ("ranks", "key_heads", "name", "units", "hops"),
    [
        (4, 4, "ring", 6, 3),
        (4, 4, "startrail, teams of 2", 8, 5),
        (4, 4, "ulysses", 3, 9),
        (8, 1, "ring", 3.5, 7),
        (8, 1, "startrail, teams of 2", 4.5, 6),
        slow(64, 4, "ring", 126, 63),
        (64, 4, "startrail, teams of 4", 44, 16),
    ],
)
def test_counted_bytes_are_the_papers_formulas_and_the_planners(ranks, key_heads, name, units, hops):
    case = Case(length=2 * ranks, key_heads=key_heads, rules=PLAIN)
    work = Workload(batch=2, length=case.length, heads=4, key_heads=key_heads, head_size=case.size, item_bytes=8)
    planned = estimates(ranks, work)[name]
    sent = [traffic for _, traffic in on_threads(planned.parallelism, attend, case)]
    unit = 2 * 2 * case.heads * case.size * 8  # one rank's queries
    team = getattr(planned.parallelism, "team_size", 1)
    log_sum_exps = team * (team - 1) * unit // case.size
    assert max(each.bytes for each in sent) == units * unit + log_sum_exps == planned.forward.bytes
    assert max(each.hops for each in sent) == hops == planned.forward.hops


@pytest.mark.parametrize(
    ("ranks", "team"), [(ranks, team) for ranks in range(1, 65) for team in team_sizes(ranks)][::3]
)
def test_each_teams_queries_meet_each_teams_keys_once_in_both_passes(ranks, team):
    routes = [Route(rank, ranks, team) for rank in range(ranks)]
    assert [routes[route.target].source for route in routes] == [*range(ranks)]
    assert [routes[route.next].previous for route in routes] == [*range(ranks)]
    assert team > 1 or [route.target for route in routes] == [*range(ranks)]
    steps = [(route, hops) for route in routes for hops in range(ranks // team**2)]
    forward = sorted((route.queries(0).start, route.keys(hops).start) for route, hops in steps)
    backward = sorted((route.queries(hops).start, route.keys(0).start) for route, hops in steps)
    assert forward == backward == [*itertools.product(range(0, ranks, team), repeat=2)]


@pytest.mark.parametrize(("zigzag", "least", "most"), [(True, 64, 68), (False, 0, 128)])
def test_the_zigzag_evens_out_the_work_under_a_causal_mask(zigzag, least, most):
    layout, pairs = Layout.of(32, 8, zigzag=zigzag), []
    for route in (Route(rank, 8, 2) for rank in range(8)):
        blocks = [layout.rules(route.queries(0), route.keys(hops)) for hops in range(2)]
        pairs.append(sum(int((each["q_positions"][:, None] >= each["k_positions"]).sum()) for each in blocks))
    assert (min(pairs), max(pairs)) == (least, most)


def test_a_team_whose_square_does_not_divide_the_ranks_is_refused_with_the_sizes_that_do():
    with pytest.raises(UserError, match=r"multiple of 9 ranks.*\[1, 2\]"):
        StarTrail(ranks=12, team_size=3)
