import jax
import jax.numpy as jnp
import mujoco
from mujoco import mjx

jax.config.update("jax_enable_x64", True)
SCENE = """
<mujoco><option timestep="0.01" iterations="2" ls_iterations="4"/><worldbody>
  <geom type="plane" size="2 2 .1"/>
  <body pos="0 0 .11"><freejoint/><geom size=".1"/>
    <body pos=".2 0 .1">
      <joint name="hinge" axis="0 1 0" damping=".1"/>
      <geom size=".05" pos=".1 0 0"/>
    </body>
  </body>
</worldbody><actuator><motor joint="hinge"/></actuator></mujoco>
"""


def rollouts_with_contact():
    model = mjx.put_model(mujoco.MjModel.from_xml_string(SCENE))

    def rollout(torque):
        start = mjx.make_data(model).replace(ctrl=torque[None])
        end, _ = jax.lax.scan(lambda d, _: (mjx.step(model, d), None), start, length=15)
        return end.qpos, end.qvel

    return jax.jit(jax.vmap(rollout))(jnp.array([-0.1, 0.2]))
