import dynamiqs as dq
import jax
import jax.numpy as jnp

dq.set_precision("double")


def gradient_of_a_lossy_cavity():
    a, times = dq.destroy(4), jnp.linspace(0, 1, 4)

    def photons(drive):
        hamiltonian = a.dag() @ a + drive * (a + a.dag())
        result = dq.mesolve(
            hamiltonian,
            [0.5 * a],
            dq.fock(4, [0, 1]),
            times,
            exp_ops=[dq.number(4)],
            progress_meter=False,
        )
        return result.expects.real[..., -1].sum(), result.final_state.to_jax()

    return jax.jit(jax.value_and_grad(photons, has_aux=True))(0.3)
