"""Sequences and epidemics."""

from typing import Any, NamedTuple

import numpy as np

from programs.timing import Work, integers, program_row, rng


def local_alignment(xf: Any) -> Work:
    """Smith-Waterman scores of 64 reads, a row of the table at a time."""
    xnp = xf.numpy
    reads, reference = xf.device_put((integers(4, 64, 100), integers(4, 500)))

    def score(read: Any, reference: Any) -> Any:
        gaps = 2 * xnp.arange(len(reference) + 1)

        def next_row(above: Any, base: Any) -> Any:
            diagonal = above[:-1] + xnp.where(reference == base, 3, -3)
            row = xnp.pad(xnp.maximum(diagonal, above[1:] - 2).clip(0), (1, 0))
            row = xf.lax.cummax(row + gaps) - gaps
            return row, row.max()

        return xf.lax.scan(next_row, xnp.zeros_like(gaps), read)[1].max()

    scores = xf.jit(xf.vmap(score, (0, None)))
    return lambda: scores(reads, reference)


def viterbi(xf: Any) -> Work:
    model = np.log(rng.dirichlet(np.ones(24), 24)), np.log(rng.dirichlet(np.ones(20), 24))
    model, residues = xf.device_put((model, integers(20, 3000)))

    @xf.jit
    def decode(model: Any, residues: Any) -> Any:
        moves, emissions = model

        def forward(best: Any, residue: Any) -> Any:
            options = best[:, None] + moves
            return options.max(0) + emissions[:, residue], options.argmax(0)

        best, origins = xf.lax.scan(forward, emissions[:, residues[0]], residues[1:])
        back = lambda state, origin: (origin[state], state)
        return xf.lax.scan(back, best.argmax(), origins, reverse=True)[1]

    return lambda: decode(model, residues)


def count_kmers(xf: Any) -> Work:
    """The commonest words of 8 bases, and a MinHash sketch."""
    xnp = xf.numpy
    genome = xf.device_put(integers(4, 300_000).astype(np.uint8))

    @xf.jit
    def summarize(genome: Any) -> Any:
        count = len(genome) - 7
        codes = xnp.zeros(count, xnp.uint32)
        for offset in range(8):
            codes = (codes << 2) | genome[offset : offset + count]
        counts = xnp.zeros(4**8, xnp.int32).at[codes].add(1)
        hashes = (codes ^ xnp.arange(1, 9, dtype=xnp.uint32)[:, None]) * xnp.uint32(2654435761)
        return xf.lax.top_k(counts, 20), (hashes ^ (hashes >> 15)).min(axis=1)

    return lambda: summarize(genome)


class Outbreak(NamedTuple):
    time: Any
    healthy: Any
    ill: Any
    key: Any


def epidemics(xf: Any) -> Work:
    """Gillespie's algorithm for 256 outbreaks, each until nobody is ill."""
    xnp, random = xf.numpy, xf.random

    def outbreak(key: Any, contact: float) -> Any:
        def event(now: Outbreak) -> Outbreak:
            key, clock, coin = random.split(now.key, 3)
            infections, recoveries = contact * now.healthy * now.ill / 200, 1.0 * now.ill
            total = infections + recoveries
            now = now._replace(time=now.time + random.exponential(clock) / total, key=key)
            return xf.lax.cond(
                random.bernoulli(coin, infections / total),
                lambda: now._replace(healthy=now.healthy - 1, ill=now.ill + 1),
                lambda: now._replace(ill=now.ill - 1),
            )

        end = xf.lax.while_loop(lambda now: now.ill > 0, event, Outbreak(0.0, 197, 3, key))
        return end.time, xnp.subtract(200, end.healthy)

    simulate = xf.jit(xf.vmap(outbreak, (0, None)))
    return lambda: simulate(random.split(random.key(0), 256), 2.0)


ROWS = [
    program_row("Biology: local alignment of reads", local_alignment),
    program_row("Biology: Viterbi decoding", viterbi),
    program_row("Biology: counting k-mers", count_kmers),
    program_row("Biology: stochastic epidemics", epidemics),
]
