import dm_pix as pix
import jax
import jax.numpy as jnp

from workloads import data


def augmenting_and_scoring_an_image():
    image = jax.nn.sigmoid(jnp.asarray(data(16, 16, 3)))

    def augment(key):
        x = pix.random_hue(key, pix.random_flip_left_right(key, image), 0.2)
        return pix.gaussian_blur(pix.rotate(x, 0.3), 1.0, 5)

    changed = jax.jit(jax.vmap(augment))(jax.random.split(jax.random.key(0)))
    return changed, jax.jit(jax.value_and_grad(pix.ssim))(changed[0], image)
