import jax
import pgx
from pgx.experimental import act_randomly


def games_of_othello():
    game, keys = pgx.make("othello"), jax.random.split(jax.random.key(0), 6)
    move = lambda s, key: (jax.vmap(game.step)(s, act_randomly(key, s.legal_action_mask)), None)
    end, _ = jax.lax.scan(move, jax.jit(jax.vmap(game.init))(keys[:2]), keys)
    return end.observation, end.legal_action_mask, end.rewards
