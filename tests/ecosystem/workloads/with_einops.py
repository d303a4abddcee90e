import einops
import jax
import jax.numpy as jnp

from workloads import data


def patch_attention():
    def attend(images):
        x = einops.rearrange(images, "b (h p) (w q) c -> b (h w) (p q c)", p=2, q=2)
        x, shapes = einops.pack([einops.repeat(x[0, 0], "d -> b d", b=len(x)), x], "b * d")
        weights = jax.nn.softmax(einops.einsum(x, x, "b i d, b j d -> b i j"))
        first, rest = einops.unpack(weights @ x, shapes, "b * d")
        return einops.reduce(rest, "b n d -> ", "max") + einops.reduce(first, "b d -> ", "mean")

    images = jnp.asarray(data(2, 4, 6, 3)) / 3
    return attend(images), jax.jit(jax.value_and_grad(attend))(images)
