"""Transformed and compiled calls give the eager values and gradients, and the same errors."""

import gc

import cvxpy as cp
import pytest
import torch
from torch import func
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

import dslc
from tests.runtime.cases import ITEMS, KINDS, assert_same, curved, linear, loss, quadratic, sample, step

BOTH = (0, 1)


@pytest.fixture(autouse=True)
def _forget_compiled_graphs():
    torch.compiler.reset()


def compiled(function, **options):
    """Traced as for any back end, but without generating code."""
    return torch.compile(function, fullgraph=True, **{"backend": "aot_eager", **options})


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "dslc":
            self.calls[operator] = args
        return operator(*args, **(kwargs or {}))


def test_every_operator_passes_opcheck(layer):
    with Recorder() as recorder:
        step(layer, *sample(3))
    assert len(recorder.calls) >= 3
    for operator, arguments in recorder.calls.items():
        # A derivative is differentiable only in its vectors, and a routine without outputs in nothing.
        tracked = {"vectors"} if "derivative" in operator.name() else {"table0", "table1"}
        tracked = tracked if "check" not in operator.name() and arguments[1] else set()
        arguments = [
            value.detach().requires_grad_(formal.name in tracked)
            if isinstance(value, torch.Tensor)
            else value
            for formal, value in zip(operator._schema.arguments, arguments)
        ]
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


def test_compiling_with_any_batch_size(layer):
    counter = CompileCounterWithBackend("aot_eager")
    function = compiled(layer, backend=counter, dynamic=True)
    traces = []
    for size in (3, 9, 20):
        assert_same(step(function, *sample(size)), step(layer, *sample(size)))
        traces.append(counter.frame_count)
    assert len(set(traces)) == 1
    assert function(*sample(3))._fields == ("take", "spare")


def test_inductor_keeps_the_values_the_gradients_and_the_checks():
    layer = linear()
    function, (cost, need) = compiled(layer, backend="inductor"), sample(5)
    assert_same(step(function, cost, need), step(layer, cost, need))
    with pytest.raises(dslc.InputError, match="`need` is declared to be at least 0"):
        step(function, cost, -need)
    with pytest.raises(dslc.SolveError):
        step(function, cost, need + ITEMS)


def test_compiling_a_loss_with_names_numbers_and_the_objective():
    layer = curved()

    def regret(cost, true):
        decision = layer(need=2.0, cost=cost)
        best = layer.solve(true, 2.0)
        return decision["take"] + best.duals[1], layer.objective(decision, true, 2.0) - best.objective

    inputs = sample(5)[0], sample(5, seed=1)[0]
    assert_same(step(compiled(regret), *inputs), step(regret, *inputs))


@pytest.mark.parametrize("transform", [lambda function: compiled(function, dynamic=True), torch.vmap])
def test_kinks_and_the_repair_of_half_precision_can_be_transformed(transform):
    x, goal, gram = (
        cp.Variable(ITEMS),
        cp.Parameter(ITEMS, bounds=[0, 2]),
        cp.Parameter((ITEMS, ITEMS), PSD=True),
    )
    objective = cp.quad_form(x, gram) + cp.sum(cp.pos(goal - x)) + cp.norm1(x) / 4 + cp.max(x) / 8
    layer = dslc.compile(cp.Problem(cp.Minimize(objective)), [goal, gram])

    def cost(goal, gram):
        decision = layer(goal, gram)
        return decision, layer.objective(decision, goal, gram)

    goals = sample(3, dtype=torch.bfloat16)[0]
    inputs = goals.float(), goals[:, None] * goals[..., None] + torch.eye(ITEMS, dtype=torch.bfloat16)
    assert_same(step(transform(cost), *inputs), step(cost, *inputs), 1e-2)


@pytest.mark.parametrize("target", ["hsd", "projectnet"])
def test_scheduling_the_smoothing_does_not_trace_again_and_again(target):
    layer, counter = linear(target=target), CompileCounterWithBackend("aot_eager")
    function = compiled(layer, backend=counter)
    for k in range(1, 12):
        layer.smoothing = 1 / k
        assert_same(step(function, *sample(3)), step(layer, *sample(3)))
    assert counter.frame_count <= 2
    assert_same(function.eval()(*sample(3)), layer(*sample(3)))


@pytest.mark.parametrize("transform", [compiled, torch.vmap])
def test_an_integer_solve_can_be_transformed(transform):
    layer, (cost, need) = linear(integer=True).eval(), sample(5)
    take = transform(layer)(cost, need).take
    assert_same(take, (cost.argsort().argsort() < need.ceil()[:, None]).double())


def test_an_exported_graph_runs_with_any_copy_of_its_layer():
    layer = curved(smoothing=0.123)
    exported, expected = torch.export.export(layer, sample(3)).module(), tuple(layer(*sample(3, seed=1)))
    del layer
    again = curved()
    gc.collect()
    assert_same(tuple(exported(*sample(3, seed=1))), expected)
    assert again.smoothing is None


def test_vmap_is_a_batch_dimension(layer):
    cost, need = sample(3, 5)
    assert_same(step(torch.vmap(layer), cost, need), step(layer, cost, need))
    assert_same(step(torch.vmap(torch.vmap(layer)), cost, need), step(layer, cost, need))
    assert_same(
        step(torch.vmap(layer, (1, None), 1), cost, need[:, 0]),
        step(lambda c, n: layer(c, n[:, None]), cost, need[:, 0]),
    )


def test_vmap_of_solve():
    layer = quadratic()
    assert_same(torch.vmap(layer.solve)(*sample(3, 2)), layer.solve(*sample(3, 2)))


@pytest.mark.parametrize("outer", [lambda function: function, compiled])
def test_gradients_for_each_sample(layer, outer):
    gradient = func.grad(lambda *inputs: loss(layer(*inputs)), BOTH)
    assert_same(list(outer(torch.vmap(gradient))(*sample(5))), step(layer, *sample(5))[2:])


def _central_difference(function, inputs, directions, size=1e-4):
    ahead, behind = (function(*(x + sign * size * d for x, d in zip(inputs, directions))) for sign in (1, -1))
    return (ahead - behind) / (2 * size)


def test_every_way_to_a_jacobian_agrees(layer):
    def take(*inputs):
        return layer(*inputs).take

    inputs = sample(2)
    expected = torch.autograd.functional.jacobian(take, inputs)
    assert_same(func.jacrev(take, BOTH)(*inputs), expected)
    assert_same(func.jacfwd(take, BOTH)(*inputs), expected, 1e-9)
    assert_same(torch.autograd.functional.jacobian(take, inputs, vectorize=True), expected)


@pytest.mark.parametrize("kind", ["smoothed", "exact", "projectnet"])
def test_a_tangent_agrees_with_finite_differences(kind):
    layer, inputs, directions = KINDS[kind](), sample(5), sample(5, seed=1)

    def take(*inputs):
        return layer(*inputs).take

    assert_same(func.jvp(take, inputs, directions)[1], _central_difference(take, inputs, directions), 1e-4)


def test_every_way_to_a_tangent_agrees(layer):
    def take(*inputs):
        return layer(*inputs).take

    inputs, directions = sample(5), sample(5, seed=1)
    tangent = func.jvp(take, inputs, directions)[1]
    assert_same(torch.autograd.functional.jvp(take, inputs, directions)[1], tangent)
    with forward_ad.dual_level():
        assert_same(
            forward_ad.unpack_dual(take(*map(forward_ad.make_dual, inputs, directions))).tangent, tangent
        )


HESSIANS = {
    "autograd": lambda f: lambda x: torch.autograd.functional.hessian(f, x),
    "forward over reverse": func.hessian,
    "reverse over reverse": lambda f: func.jacrev(func.jacrev(f)),
    "reverse over forward": lambda f: func.jacrev(func.jacfwd(f)),
    "forward over forward": lambda f: func.jacfwd(func.jacfwd(f)),
}


@pytest.mark.parametrize("hessian", HESSIANS.values(), ids=HESSIANS)
def test_a_second_derivative_that_is_not_known_raises(layer, hessian):
    with pytest.raises(NotImplementedError, match="second derivative"):
        hessian(lambda cost: layer(cost, 2.0).take[0])(sample()[0])


@pytest.mark.parametrize("hessian", HESSIANS.values(), ids=HESSIANS)
def test_the_second_derivative_of_a_piecewise_affine_layer_is_right(hessian):
    layer, cost = quadratic(), sample()[0]

    def total(cost):
        return loss(layer(cost.square(), 2.0))

    expected = [_central_difference(func.grad(total), [cost], [unit]) for unit in torch.eye(ITEMS).double()]
    assert_same(hessian(total)(cost), torch.stack(expected), 1e-5)


@pytest.mark.parametrize("transform", [compiled, torch.vmap, lambda f: lambda *x: func.jvp(f, x, x)])
def test_checks_hold_under_a_transform(layer, transform):
    function, (cost, need), third = transform(layer), sample(5), torch.arange(5) == 3
    with pytest.raises(dslc.InputError, match=r"`cost` must not be NaN.* instance 3"):
        function(cost.masked_fill(third[:, None], torch.nan), need)
    with pytest.raises(dslc.InputError, match=r"`need` is declared to be at least 0.* instance 3"):
        function(cost, need.masked_fill(third, -1))
    with pytest.raises(dslc.InputError, match="must be finite"):
        function(cost, need.masked_fill(third, torch.inf))
    with pytest.raises(dslc.SolveError) as raised:
        function(cost, need.masked_fill(third, ITEMS + 1))
    assert raised.value.failures == {(3,): dslc.Status.INFEASIBLE}


@pytest.mark.parametrize("transform", [compiled, torch.vmap])
def test_a_failure_can_give_nan_and_zero_gradient_under_a_transform(make, transform):
    layer, (cost, need) = make(on_failure="nan"), sample(5)
    need[3] = ITEMS + 1
    take, _, by_cost, _ = results = step(transform(layer), cost, need)
    assert take[3].isnan().all() and not by_cost[3].any()
    torch.testing.assert_close(results, step(layer, cost, need), equal_nan=True)
