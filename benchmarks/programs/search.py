"""Paths, beams and tables."""

from typing import Any

from programs.timing import Work, integers, normal, program_row, uniform


def shortest_paths(xf: Any) -> Work:
    """Bellman-Ford, until no distance falls."""
    xnp, nodes = xf.numpy, 10_000
    graph = xf.device_put((*integers(nodes, 2, 80_000), 1 + integers(100, 80_000)))

    @xf.jit
    def distances(graph: Any, source: int) -> Any:
        tails, heads, lengths = graph

        def relax(state: Any) -> Any:
            shorter = state[0].at[heads].min(state[0][tails] + lengths)
            return shorter, xnp.any(shorter < state[0])

        start = xnp.full(nodes, 10_000).at[source].set(0)
        return xf.lax.while_loop(lambda state: state[1], relax, (start, True))[0]

    return lambda: distances(graph, 0)


def beam_search(xf: Any) -> Work:
    xnp, words, beams, length = xf.numpy, 1000, 8, 40
    bigrams = xf.device_put(2 * normal(words, words))

    @xf.jit
    def search(bigrams: Any) -> Any:
        def extend(t: Any, state: Any) -> Any:
            texts, scores = state
            used = xnp.zeros((beams, words), bool).at[xnp.arange(beams)[:, None], texts].set(True)
            options = scores[:, None] + xf.nn.log_softmax(bigrams[texts[:, t - 1]] - 5 * used)
            scores, best = xf.lax.top_k(options.ravel(), beams)
            return texts[best // words].at[:, t].set(best % words), scores

        start = xnp.zeros((beams, length), int), xnp.full(beams, -xnp.inf).at[0].set(0)
        return xf.lax.fori_loop(1, length, extend, start)

    return lambda: search(bigrams)


def sales_report(xf: Any) -> Work:
    """A filter, a grouping, a join and a ranking, with no `jit`."""
    xnp = xf.numpy
    sales = 7 * integers(2000, 50_000), integers(365, 50_000), 1 + integers(500, 50_000)
    (customer, day, amount), weight = xf.device_put((sales, uniform(2000)))

    def work() -> Any:
        recent = (day > 180) & (amount > 20)
        names, group = xnp.unique(customer[recent], return_inverse=True)
        totals = xnp.bincount(group, weights=amount[recent])
        scores = totals * weight[xnp.searchsorted(7 * xnp.arange(2000), names)]
        leaders = names[xnp.argsort(-scores)[:20]]
        return leaders, xnp.isin(customer, leaders).sum(), xnp.histogram(amount, bins=16)[0]

    return work


ROWS = [
    program_row("Search: shortest paths", shortest_paths),
    program_row("Search: a beam of sentences", beam_search),
    program_row("Search: an eager report on a table", sales_report),
]
