"""From a jaxpr to StableHLO, to an executable, to results."""
