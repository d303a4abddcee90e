import e3nn_jax as e3nn
import flax.linen as nn
import jax
import numpy as np

from workloads import data

SENDERS, RECEIVERS = np.nonzero(~np.eye(4, dtype=bool))


class _Convolution(nn.Module):
    @nn.compact
    def __call__(self, positions):
        edges = e3nn.IrrepsArray("1o", positions[RECEIVERS] - positions[SENDERS])
        harmonics = e3nn.spherical_harmonics([0, 1, 2], edges, True)
        messages = e3nn.tensor_product(harmonics, edges)
        nodes = e3nn.scatter_sum(messages, dst=RECEIVERS, output_size=4)
        nodes = e3nn.gate(e3nn.flax.Linear("4x0e + 2x1o")(nodes))
        return e3nn.flax.Linear("0e")(e3nn.tensor_square(nodes)).array.sum()


def forces_of_an_equivariant_network():
    model, positions = _Convolution(), data(4, 3)
    params = jax.jit(model.init)(jax.random.key(0), positions)
    forces = jax.jit(jax.value_and_grad(model.apply, 1))
    rotation = e3nn.rand_matrix(jax.random.key(1))
    return forces(params, positions), forces(params, positions @ rotation.T)
