"""Graphics, images, sound and radio."""

from typing import Any

import numpy as np

from programs.timing import Work, integers, normal, program_row, uniform


def ray_marching(xf: Any) -> Work:
    xnp, centres = xf.numpy, normal(5, 3) * 0.7

    def distance(point: Any) -> Any:
        spheres = xnp.linalg.norm(point - centres, axis=-1) - 0.5
        return xnp.minimum(-xf.nn.logsumexp(-8 * spheres) / 8, point[1] + 1.5)

    def shade(u: Any, v: Any, eye: Any) -> Any:
        ray = xnp.array([u, v, 1.5]) / xnp.sqrt(u * u + v * v + 2.25)
        advance = lambda _, t: xnp.minimum(t + distance(eye + t * ray), 20.0)
        depth = xf.lax.fori_loop(0, 32, advance, 0.0)
        facing = xf.grad(distance)(eye + depth * ray) @ xnp.array([0.5, 0.7, -0.5])
        return xnp.clip(facing, 0.1, 1) * xnp.exp(-0.1 * depth) * xnp.array([1, 0.8, 0.6])

    @xf.jit
    def render(eye: Any) -> Any:
        u, v = xnp.meshgrid(xnp.linspace(-1, 1, 96), xnp.linspace(1, -1, 96))
        return xf.vmap(xf.vmap(shade, (0, 0, None)), (0, 0, None))(u, v, eye)

    return lambda: render(np.float32([0, 0, -4]))


def register_images(xf: Any) -> Work:
    """The gradient of a mismatch of edges, with respect to an affine warp."""
    xnp, convolve, resize = xf.numpy, xf.scipy.signal.convolve2d, xf.image.resize
    sobel = np.float32([[1, 0, -1], [2, 0, -2], [1, 0, -1]])
    thumbnail, goal = xf.device_put((uniform(32, 32), uniform(256, 256)))

    def sample(image: Any, y: Any, x: Any) -> Any:
        y, x = xnp.clip(y, 0, 254.9), xnp.clip(x, 0, 254.9)
        i, j = y.astype(int), x.astype(int)
        along = lambda row: image[row, j] * (1 - (x - j)) + image[row, j + 1] * (x - j)
        return along(i) * (1 - (y - i)) + along(i + 1) * (y - i)

    def mismatch(warp: Any, thumbnail: Any, goal: Any) -> Any:
        image = resize(thumbnail, goal.shape, "cubic")
        y, x = xnp.einsum("ab,bij->aij", warp[:, :2], xnp.indices(goal.shape, float))
        error = sample(image, y + warp[0, 2], x + warp[1, 2]) - goal
        return sum(xnp.mean(convolve(error, k, mode="same") ** 2) for k in (sobel, sobel.T))

    slope = xf.jit(xf.value_and_grad(mismatch))
    warp = np.float32([[0.9731, 0.0517, 1.337], [-0.0419, 1.0213, 2.719]])
    return lambda: slope(warp, thumbnail, goal)


def clean_photo(xf: Any) -> Work:
    """A median filter and histogram equalization, on bytes."""
    xnp = xf.numpy
    photo = (255 * uniform(240, 320) ** 2).astype(np.uint8)

    @xf.jit
    def clean(photo: Any) -> Any:
        height, width = photo.shape
        padded = xnp.pad(photo, 1, mode="edge")
        shifts = [padded[i : i + height, j : j + width] for i in range(3) for j in range(3)]
        smooth = xnp.sort(xnp.stack(shifts, axis=-1), axis=-1)[..., 4]
        below = xnp.cumsum(xnp.bincount(smooth.ravel(), length=256))
        return (255 * below // below[-1]).astype(xnp.uint8)[smooth]

    return lambda: clean(photo)


def cepstra(xf: Any) -> Work:
    xnp, dct = xf.numpy, xf.scipy.fft.dct
    clips = xf.device_put(normal(8, 32_000))
    edges = 700 * (10 ** (np.linspace(0, 2840, 42) / 2595) - 1)
    hertz = np.linspace(0, 8000, 257)
    bands = np.stack([np.interp(hertz, edges[i : i + 3], [0, 1, 0]) for i in range(40)], axis=1)

    def features(audio: Any) -> Any:
        audio = xnp.append(audio[0], audio[1:] - 0.97 * audio[:-1])
        frames = audio[xnp.arange(0, len(audio) - 400, 160)[:, None] + xnp.arange(400)]
        power = xnp.abs(xnp.fft.rfft(frames * xnp.hanning(400), n=512)) ** 2
        return dct(xnp.log(power @ bands + 1e-6), norm="ortho")[:, :13]

    batch = xf.jit(xf.vmap(features))
    return lambda: batch(clips)


def echo_canceller(xf: Any) -> Work:
    """A normalized LMS filter of 64 taps, one sample at a time."""
    xnp, far = xf.numpy, normal(16_000)
    near = np.convolve(far, normal(48) * 0.9 ** np.arange(48))[:16_000] + 0.1 * normal(16_000)
    far, near = xf.device_put((far, near))

    def adapt(state: Any, samples: Any) -> Any:
        taps, recent = state
        recent = xnp.roll(recent, 1).at[0].set(samples[0])
        error = samples[1] - taps @ recent
        return (taps + 0.5 * error * recent / (recent @ recent + 1), recent), error

    cancel = xf.jit(lambda *signals: xf.lax.scan(adapt, (xnp.zeros(64), xnp.zeros(64)), signals))
    return lambda: cancel(far, near)


def modem(xf: Any) -> Work:
    """Bit errors of OFDM over an echoing channel, at several levels of noise."""
    xnp = xf.numpy
    noise = normal(200 * 80) + 1j * normal(200 * 80)
    bits, noise = xf.device_put((integers(2, 200, 64, 2), noise))
    channel = xf.device_put(np.complex64([1, 0.4j, 0, -0.2 + 0.1j]))

    def work() -> Any:
        symbols = (2 * bits[..., 0] - 1) + 1j * (2 * bits[..., 1] - 1)
        blocks = xnp.fft.ifft(symbols, norm="ortho")
        sent = xnp.concatenate([blocks[:, -16:], blocks], axis=1).ravel()
        echoed, rates = xnp.convolve(sent, channel)[: len(sent)], []
        for decibels in range(0, 10, 2):
            heard = (echoed + 10 ** (-decibels / 20) * noise).reshape(200, 80)[:, 16:]
            guess = xnp.fft.fft(heard, norm="ortho") / xnp.fft.fft(channel, 64)
            rates.append(xnp.mean(xnp.stack([guess.real > 0, guess.imag > 0], -1) != bits))
        return xnp.array(rates)

    return work


ROWS = [
    program_row("Graphics: ray marching", ray_marching),
    program_row("Images: the gradient of a warp", register_images),
    program_row("Images: median filter and equalization", clean_photo),
    program_row("Sound: cepstral features", cepstra),
    program_row("Sound: an adaptive echo canceller", echo_canceller),
    program_row("Radio: an eager OFDM modem", modem),
]
