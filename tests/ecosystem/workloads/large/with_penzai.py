import jax
import numpy as np
import treescope
from penzai import pz
from penzai.models import simple_mlp
from penzai.toolshed import jit_wrapper

from workloads import data


def editing_and_differentiating_a_model():
    model = simple_mlp.MLP.from_config(
        name="mlp", init_base_rng=jax.random.key(0), feature_sizes=[3, 8, 2]
    )
    model = pz.select(model).at_instances_of(pz.nn.Elementwise).set(pz.nn.Elementwise(jax.nn.gelu))
    x = pz.nx.wrap(data(5, 3)).tag("batch", "features")
    bare, params = pz.unbind_params(model, freeze=True)
    loss = lambda params: (pz.bind_variables(bare, params)(x) ** 2).untag("batch", "features").sum()
    grads = jax.grad(lambda params: loss(params).unwrap())(params)
    return grads, jit_wrapper.Jitted(model)(x).unwrap("batch", "features"), loss(params).item()


def treescope_summarizes_arrays():
    tree = {"large": jax.numpy.asarray(data(30, 40)), "small": jax.numpy.arange(3)}
    with treescope.active_autovisualizer.set_scoped(treescope.ArrayAutovisualizer()):
        assert "arrayviz" in treescope.render_to_html(tree, compressed=False)
    return np.array(treescope.render_to_text(tree))
