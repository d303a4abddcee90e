"""Mistakes that newcomers make, and what each error must tell them.

The line marked `# <-` is the one that the message must point to.
"""

import inspect
import re
import traceback

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import P, errors, lax
from xlafront._src.base.config import override

MISTAKES = []
x3, x4, m34 = xnp.ones(3), xnp.ones(4), xnp.ones((3, 4))


def mistake(error, *phrases):
    return lambda make: MISTAKES.append(pytest.param(make, error, phrases, id=make.__name__))


def affine(weights, x, bias):
    return weights * x + bias


def total(params):
    return sum(xf.tree.leaves(params))


def double(batch):
    return batch * 2


def huge(last=x3):
    """10,000 leaves."""
    return {"decoder": {f"w{i}": x3 for i in range(9997)}, "encoder": [x3, x3, last]}


def sharded(f, **specs):
    return xf.shard_map(f, mesh=xf.sharding.Mesh(xf.devices()[:4], ("data",)), **specs)


# Values that are not known while tracing


@mistake(
    errors.TracerBoolConversionError,
    "jit of clip",
    "argument params['encoder'][2].",
    "lax.cond",
    "where",
    "static",
)
def if_under_jit():
    def clip(scale, params):
        return scale if params["encoder"][2].sum() > 0 else 0  # <-

    xf.jit(clip)(1.0, {"encoder": [x3, x3, x3]})


@mistake(errors.TracerBoolConversionError, "vmap of clip", "the argument x.", "lax.cond", "in_axes")
def if_under_vmap():
    def clip(scale, x):
        return scale if x > 0 else 0  # <-

    xf.vmap(clip)(x3, x3)


@mistake(errors.TracerBoolConversionError, "jit of loss", "the argument w.")
def if_under_jit_of_grad():
    def loss(w, flag):
        return w if w > 0 else -w  # <-

    xf.jit(xf.grad(loss))(1.0, True)


@mistake(errors.TracerBoolConversionError, "scan of step", "the argument x.", "let step close")
def if_in_a_scan_body():
    def step(state, x):
        return (state if x > 0 else -state), None  # <-

    lax.scan(step, 1.0, x3)


@mistake(errors.TracerBoolConversionError, "fori_loop of step", "the argument i.")
def if_on_the_counter_of_fori_loop():
    def step(i, value):
        return value if i % 2 else -value  # <-

    lax.fori_loop(0, 3, step, 1.0)


@mistake(errors.TracerBoolConversionError, "jit of f", "made by gt")
def if_on_a_constant_made_under_jit():
    def f(x):
        return x if xnp.arange(3).sum() > 0 else -x  # <-

    xf.jit(f)(x3)


@mistake(errors.TracerBoolConversionError, "pmap of clip", "argument batch.", "static_broadcasted")
def if_under_pmap():
    def clip(batch):
        return batch if batch > 0 else 0  # <-

    xf.pmap(clip)(x3)


@mistake(errors.TracerIntegerConversionError, "the argument count.", "static_argnums")
def range_of_a_traced_count():
    def repeat(x, count):
        return [x for _ in range(count)]  # <-

    xf.jit(repeat)(x3, 2)


@mistake(TypeError, "the argument size.", "static_argnums")
def traced_shape():
    def blank(size):
        return xnp.zeros(size)  # <-

    xf.jit(blank)(3)


@mistake(IndexError, "the argument start.", "dynamic_slice")
def traced_slice_bound():
    def window(x, start):
        return xnp.cumsum(x[start:])  # <-

    xf.jit(window)(x4, 1)


@mistake(errors.NonConcreteBooleanIndexError, "jit of positives", "the argument x.", "where(mask")
def boolean_mask_under_jit():
    def positives(x):
        return x[x > 0]  # <-

    xf.jit(positives)(x3)


@mistake(errors.ConcretizationTypeError, "the argument x.", "size=")
def nonzero_under_jit():
    def places(x):
        return xnp.nonzero(x)  # <-

    xf.jit(places)(x3)


@mistake(errors.TracerArrayConversionError, "the argument angle.", "xlafront.numpy instead")
def numpy_function_on_a_tracer():
    def wave(angle):
        return np.sin(angle)  # <-

    xf.jit(wave)(x3)


@mistake(errors.TracerArrayConversionError, "grad of wave", "argument angle.", "its derivative")
def numpy_function_under_grad():
    def wave(angle):
        return np.sin(angle)  # <-

    xf.grad(wave)(1.0)


@mistake(errors.ConcretizationTypeError, "the argument loss.", "debug.print")
def float_of_a_tracer():
    def report(loss):
        return float(loss)  # <-

    xf.jit(report)(1.0)


@mistake(ValueError, "f-string", "x=x")
def f_string_in_debug_print():
    def show(x):
        xf.debug.print(f"x = {x}")  # <-

    xf.jit(show)(x3)


@mistake(TypeError, "the argument loss.", 'debug.print("{:.3f}", x)')
def format_spec_on_a_tracer():
    def show(loss):
        xf.debug.print(f"loss = {loss:.3f}")  # <-

    xf.jit(show)(1.0)


# Leaks


def leak_from(transform, argument):
    stash = []

    def layer(x):
        stash.append(xnp.sin(x))
        return x

    transform(layer)(argument)
    return stash[0]


@mistake(errors.UnexpectedTracerError, "jit of layer", "made by sin", "(layer)", "return it")
def leak_from_jit():
    leak_from(xf.jit, x3) + 1  # <-


@mistake(errors.UnexpectedTracerError, "grad of layer", "made at", "(layer)")
def leak_from_grad():
    leak_from(xf.grad, 1.0) + 1  # <-


@mistake(errors.UnexpectedTracerError, "vmap of layer", "made at", "(layer)")
def leak_from_vmap():
    xf.jit(double)(leak_from(xf.vmap, x3))  # <-


# Arguments of jit


@mistake(ValueError, "bias of affine is a list", "Pass a tuple")
def unhashable_static_argument():
    xf.jit(affine, static_argnames="bias")(x3, x3, [1, 2])  # <-


@mistake(ValueError, "weights of affine is an array")
def array_as_static_argument():
    xf.jit(affine, static_argnums=0)(x3, x3, x3)  # <-


@mistake(TypeError, "params['encoder'][2] of total", "'relu'", "static")
def string_among_many_leaves():
    xf.jit(total)(huge("relu"))  # <-


@mistake(ValueError, "'bais'", "affine", "weights, x, bias")
def misspelt_static_name():
    xf.jit(affine, static_argnames="bais")  # <-


@mistake(TypeError, "result['model'] of build", "register")
def returning_an_object():
    def build(x):
        return {"model": object()}

    xf.jit(build)(x3)  # <-


@mistake(TypeError, "without calling it")
def jit_of_a_result():
    xf.jit(double(x3))  # <-


@mistake(RuntimeError, "was donated", "result")
def using_a_donated_array():
    x = xnp.ones(5000)
    xf.jit(double, donate_argnums=0)(x)
    x + 1  # <-


@mistake(TypeError, "float32[3] as params['w']", "float32[4]")
def compiled_for_another_shape():
    xf.jit(total).lower({"w": x3}).compile()({"w": x4})  # <-


# vmap, pmap and shard_map


@mistake(ValueError, "vmap of affine", "none for bias")
def too_few_in_axes():
    xf.vmap(affine, (0, 0))(x3, x3, x3)  # <-


@mistake(ValueError, "vmap of double has 2", "(batch)")
def too_many_in_axes():
    xf.vmap(double, (0, None))(x3)  # <-


@mistake((TypeError, ValueError), "in_axes=({'a': 0},)")
def in_axes_without_the_enclosing_tuple():
    xf.vmap(total, in_axes={"a": 0})({"a": x3})  # <-


@mistake(ValueError, "argument params", "['encoder']")
def in_axes_with_a_missing_key():
    xf.vmap(total, in_axes=({"decoder": 0},))(huge())  # <-


@mistake(ValueError, "4 for axis 0 of params['encoder'][2]", "3 for")
def unequal_sizes_among_many_leaves():
    xf.vmap(total)(huge(x4))  # <-


@mistake(ValueError, "axis 0 of bias", "None in in_axes")
def mapping_a_scalar():
    xf.vmap(affine)(x3, x3, 1.0)  # <-


@mistake(ValueError, "vmap of double", "Give it an axis")
def out_axes_none_for_a_mapped_result():
    xf.vmap(double, out_axes=None)(x3)  # <-


@mistake(ValueError, "out_axes of vmap of double", "a tuple of 2")
def out_axes_of_another_structure():
    xf.vmap(double, out_axes=(0, 0))(x3)  # <-


@mistake(NameError, "batch", "['data']")
def unbound_axis_name():
    def mean(x):
        return lax.pmean(x, "batch")  # <-

    xf.vmap(mean, axis_name="data")(x3)


@mistake(ValueError, "size 100", "it has 8", "Use vmap")
def pmap_over_too_many_devices():
    xf.pmap(double)(xnp.ones(100))  # <-


@mistake(ValueError, "pmap of affine", "4 for axis 0 of bias")
def pmap_with_unequal_sizes():
    xf.pmap(affine)(x3, x3, x4)  # <-


@mistake(ValueError, "argument batch", "3 is not divisible by 4")
def shard_map_of_an_indivisible_size():
    sharded(double, in_specs=P("data"), out_specs=P("data"))(x3)  # <-


@mistake(ValueError, "shard_map of affine", "none for bias")
def shard_map_with_too_few_specs():
    sharded(affine, in_specs=(P("data"), P("data")), out_specs=P("data"))(x4, x4, x4)  # <-


@mistake(ValueError, "'model'", "'data'")
def shard_map_with_an_unknown_axis():
    sharded(double, in_specs=P("model"), out_specs=P("data"))(x4)  # <-


@mistake(ValueError, "argument batch", "2 entries")
def shard_map_spec_longer_than_the_array():
    sharded(double, in_specs=P(None, "data"), out_specs=P("data"))(x4)  # <-


@mistake(ValueError, "along 'data'", "psum")
def shard_map_result_that_is_not_replicated():
    sharded(double, in_specs=P("data"), out_specs=P())(x4)  # <-


# Loops and branches


@mistake(TypeError, "state['history'] comes in as float32[3]", "float32[4]")
def carry_that_changes_shape():
    def step(state, x):
        return {"history": xnp.append(state["history"], x)}, None

    lax.scan(step, {"history": x3}, x3)  # <-


@mistake(TypeError, "fori_loop", "count comes in as int32[]", "float32[]")
def carry_that_changes_dtype():
    def step(i, count):
        return count + 0.5

    lax.fori_loop(0, 3, step, xnp.int32(0))  # <-


@mistake(TypeError, "['encoder'], a list of 3", "Return every part")
def carry_that_loses_one_of_many_leaves():
    def step(params):
        return params | {"encoder": params["encoder"][:2]}

    lax.while_loop(lambda _: True, step, huge())  # <-


@mistake(TypeError, "step, the body of scan", "(carry, None)")
def scan_body_without_an_output():
    def step(state, x):
        return state + x

    lax.scan(step, 0.0, x3)  # <-


@mistake(ValueError, "3 for xs['inputs']", "4 for xs['labels']")
def scan_over_unequal_lengths():
    lax.scan(lambda c, x: (c, None), 0.0, {"inputs": x3, "labels": x4})  # <-


@mistake(TypeError, "running returned bool[3]", "any()")
def loop_test_that_is_not_a_scalar():
    def running(x):
        return x < 5

    lax.while_loop(running, double, x3)  # <-


@mistake(TypeError, "float32[3] in true_fun (double)", "(first_two)")
def branches_of_different_shapes():
    def first_two(x):
        return x[:2]

    lax.cond(True, double, first_two, x3)  # <-


@mistake(TypeError, "false_fun (skip)", "placeholder")
def branch_that_returns_nothing():
    def skip(x):
        pass

    lax.cond(True, double, skip, x3)  # <-


@mistake(TypeError, "bool[3]", "where")
def cond_on_a_vector():
    lax.cond(x3 > 0, double, double, x3)  # <-


@mistake(TypeError, "expects a function", "lambda")
def cond_given_values():
    lax.cond(True, x3, x3)  # <-


# Derivatives


@mistake(TypeError, "double returned", "float32[3]", "jacrev")
def grad_of_a_vector():
    xf.grad(double)(x3)  # <-


@mistake(TypeError, "loss returned a tuple of 2", "has_aux")
def grad_of_many_results():
    def loss(w):
        return w, huge()

    xf.grad(loss)(1.0)  # <-


@mistake(TypeError, "params['encoder'][2] is int32[]", "1.0")
def grad_of_an_integer_among_many_leaves():
    xf.grad(total)(huge(1))  # <-


@mistake(TypeError, "double must return a pair")
def has_aux_without_aux():
    xf.grad(double, has_aux=True)(1.0)  # <-


@mistake(TypeError, "grad of affine", "by position")
def differentiated_argument_passed_by_name():
    xf.grad(affine, 2)(1.0, 1.0, bias=1.0)  # <-


@mistake((TypeError, ValueError), "params['w'] is float32[3]", "float32[4]")
def tangent_of_another_shape():
    xf.jvp(total, ({"w": x3},), ({"w": x4},))  # <-


@mistake(TypeError, "the rule of double", "(result, tangent)")
def jvp_rule_without_the_primal():
    def rule(primals, tangents):
        return tangents[0]

    f = xf.custom_jvp(double)
    f.defjvp(rule)
    xf.grad(f)(1.0)  # <-


@mistake(TypeError, "rule of double", "float32[]", "float32[3]")
def jvp_rule_with_a_wrong_shape():
    def rule(primals, tangents):
        return double(*primals), tangents[0].sum()

    f = xf.custom_jvp(double)
    f.defjvp(rule)
    xf.jvp(f, (x3,), (x3,))  # <-


def with_backward(backward):
    f = xf.custom_vjp(double)
    f.defvjp(lambda x: (double(x), None), backward)
    return f


@mistake(TypeError, "(cotangent,)", "In the backward pass of")
def backward_rule_without_a_tuple():
    def backward(_, g):
        return g

    def loss(x):
        return with_backward(backward)(x).sum()  # <-

    xf.grad(loss)(x3)


@mistake(ValueError, "cotangent of batch", "float32[2]", "backward pass")
def backward_rule_with_a_wrong_shape():
    def backward(_, g):
        return (g[:2],)

    def loss(x):
        return with_backward(backward)(x).sum()  # <-

    xf.jit(xf.grad(xf.jit(loss)))(x3)


@mistake(NotImplementedError, "sin, which is not linear", "backward pass")
def jvp_rule_that_is_not_linear():
    f = xf.custom_jvp(double)
    f.defjvp(lambda xs, ts: (double(*xs), xnp.sin(ts[0])))  # <-
    xf.grad(f)(1.0)


@mistake(ValueError, "custom_jvp", "stop_gradient")
def grad_of_a_callback():
    def loss(x):
        return xf.pure_callback(np.sin, xf.ShapeDtypeStruct((), x.dtype), x)  # <-

    xf.grad(loss)(1.0)


@mistake(ValueError, "pure_callback has no derivative")
def grad_of_a_callback_that_jit_has_traced():
    @xf.jit
    def loss(x):
        return xf.pure_callback(np.sin, xf.ShapeDtypeStruct((), x.dtype), x)  # <-

    xf.grad(loss)(1.0)


# Arrays, keys and trees


@mistake(TypeError, "x = x.at[index].set(y)")
def item_assignment():
    x3[0] = 2  # <-


@mistake(ValueError, "(3, 4), (3,)", "x[:, None]")
def shapes_that_do_not_broadcast():
    m34 + x3  # <-


@mistake(TypeError, "(4,) and (3,)", "(3, 4) and (3, 4)", ".T")
def matmul_of_mismatched_shapes():
    m34 @ m34  # <-


@mistake(TypeError, "size 12", "size 10")
def reshape_to_another_size():
    m34.reshape(5, 2)  # <-


@mistake(TypeError, "(3, 4) and (4, 3)", "axis 0")
def concatenating_mismatched_shapes():
    xf.jit(lambda x: xnp.concatenate([x, x.T]))(m34)  # <-


@mistake(ValueError, "axis 2", "dimension 2", "-2 to 1")
def axis_out_of_range():
    m34.sum(axis=2)  # <-


@mistake(TypeError, "sin", "list", "array(...)")
def list_instead_of_an_array():
    xnp.sin([1.0, 2.0])  # <-


@mistake(TypeError, "float32[]", "astype(int)")
def float_index():
    x3[xnp.float32(1)]  # <-


@mistake(ValueError, "3 elements", "any()")
def truth_of_a_vector():
    return 1 if x3 > 0 else 0  # <-


@mistake(TypeError, "random.key(seed)")
def seed_instead_of_a_key():
    xf.random.normal(0, (3,))  # <-


@mistake(ValueError, "shape (3,)", "vmap")
def several_keys_for_one_draw():
    xf.random.normal(xf.random.split(xf.random.key(0), 3))  # <-


@mistake(ValueError, "only the second dict has ['head']")
def tree_map_over_different_trees():
    xf.tree.map(xnp.add, huge(), huge([x3]) | {"head": x3})  # <-


@pytest.mark.parametrize("make, error, phrases", MISTAKES)
@pytest.mark.cpu
def test_mistake(make, error, phrases):
    with override(traceback_filtering="auto"), pytest.raises(error) as caught:
        make()
    message = str(caught.value)
    assert [phrase for phrase in phrases if phrase not in message] == [], message
    lines, first = inspect.getsourcelines(make)
    (marked,) = [n for n, line in enumerate(lines, first) if line.endswith("# <-\n")]
    assert re.search(rf"test_mistakes\.py:{marked}\b", message), message
    assert len(message.replace(__file__, "")) < 600 and message.count("\n") < 6, message
    assert "PyTreeDef" not in message
    assert "During handling" not in "".join(traceback.format_exception(caught.value))
