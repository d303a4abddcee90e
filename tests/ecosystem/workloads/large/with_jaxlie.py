import jax
import jaxlie

from workloads import data


def a_step_on_the_manifold_of_poses():
    start, goal = map(jaxlie.SE3.exp, 0.5 * data(2, 6))
    error = lambda pose: ((pose.inverse() @ goal).log() ** 2).sum()
    slope = jax.jit(jaxlie.manifold.grad(error))(start)
    return slope, jaxlie.manifold.rplus(start, -0.1 * slope).as_matrix()
