import jax
import jaxley as jx
from jaxley.channels import HH

jax.config.update("jax_enable_x64", True)


def gradient_of_a_spiking_cell():
    cell = jx.Cell(jx.Branch(jx.Compartment(), 2), parents=[-1, 0, 0])
    cell.insert(HH())
    cell.branch(0).loc(0.0).stimulate(jx.step_current(0.2, 1.0, 0.1, 0.025, 2.0), verbose=False)
    cell.branch(2).loc(1.0).record(verbose=False)
    cell.make_trainable("HH_gNa", verbose=False)

    def mean_voltage(params):
        voltages = jx.integrate(cell, params=params, delta_t=0.025)
        return voltages.mean(), voltages

    return jax.jit(jax.value_and_grad(mean_voltage, has_aux=True))(cell.get_parameters())
