import jax
from ott.geometry import pointcloud
from ott.solvers import linear

from workloads import data


def gradient_of_a_sinkhorn_cost():
    def cost(x):
        solution = linear.solve(pointcloud.PointCloud(x, data(7, 2), epsilon=0.5))
        return solution.reg_ot_cost, solution.matrix

    return jax.jit(jax.value_and_grad(cost, has_aux=True))(data(5, 2))
