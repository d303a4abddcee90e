"""Train a convolutional network with Keras on scikit-learn's handwritten digits, and save it.

Needs: pip install keras scikit-learn
"""

import argparse
import os
from pathlib import Path

import xlafront.compat

xlafront.compat.install()  # Before anything imports jax.
os.environ["KERAS_BACKEND"] = "jax"

import keras  # noqa: E402
from keras import layers  # noqa: E402
from sklearn.datasets import load_digits  # noqa: E402
from sklearn.model_selection import train_test_split  # noqa: E402


def network() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            layers.Rescaling(1 / 16),
            layers.Conv2D(16, 3, padding="same", activation="relu"),
            layers.Conv2D(32, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dropout(0.2),
            layers.Dense(10),
        ]
    )


def train(path: Path, epochs: int) -> None:
    digits = load_digits()
    images, test_images, labels, test_labels = train_test_split(
        digits.images[..., None], digits.target, test_size=0.2, random_state=0
    )
    keras.utils.set_random_seed(0)
    model = network()
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(3e-3), loss, metrics=["accuracy"])
    model.fit(images, labels, epochs=epochs, verbose=2)
    model.save(path)
    _, accuracy = keras.models.load_model(path).evaluate(test_images, test_labels, verbose=0)
    print(f"accuracy of the saved model on unseen digits: {accuracy:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the file to save to, which ends in .keras")
    parser.add_argument("--epochs", type=int, default=15)
    options = parser.parse_args()
    if options.model.suffix != ".keras":
        parser.error("The name of the model's file must end in .keras.")
    train(options.model, options.epochs)
