import netket as nk


def variational_monte_carlo():
    chain = nk.graph.Chain(4)
    spins = nk.hilbert.Spin(0.5, chain.n_nodes)
    hamiltonian = nk.operator.IsingJax(spins, chain, h=1.0)
    sampler = nk.sampler.MetropolisLocal(spins, n_chains=8)
    state = nk.vqs.MCState(
        sampler, nk.models.RBM(), n_samples=64, chunk_size=32, seed=0, sampler_seed=1
    )
    natural = nk.optimizer.SR(diag_shift=0.1, solver=nk.optimizer.solver.cholesky)
    driver = nk.driver.VMC(
        hamiltonian, nk.optimizer.Sgd(0.05), variational_state=state, preconditioner=natural
    )
    driver.run(2, show_progress=False)
    return state.parameters, state.expect(hamiltonian).mean
