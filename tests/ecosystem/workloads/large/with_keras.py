import os
import tempfile

os.environ["KERAS_BACKEND"] = "jax"

import keras
from keras import layers

from workloads import data


def fit_save_and_predict():
    keras.utils.set_random_seed(0)
    images, labels = data(24, 8, 8, 1), data(24, 3).argmax(1)
    stack = [layers.Conv2D(4, 3, use_bias=False), layers.BatchNormalization(), layers.ReLU()]
    stack += [layers.MaxPooling2D(), layers.Flatten(), layers.Dropout(0.2), layers.Dense(3)]
    model = keras.Sequential([keras.Input((8, 8, 1)), *stack])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(1e-2), loss, metrics=["accuracy"])
    history = model.fit(images, labels, batch_size=8, epochs=2, verbose=0, shuffle=False).history
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.keras")
        again = keras.models.load_model(f"{folder}/model.keras")
    return history, again.predict(images[:5], verbose=0)


def a_custom_layer_keeps_an_open_batch_size():
    class Halves(layers.Layer):
        def call(self, x):
            return keras.ops.reshape(x, (keras.ops.shape(x)[0], -1, x.shape[-1] // 2))

    keras.utils.set_random_seed(1)
    tokens = keras.Input((4,), dtype="int32")
    x = Halves()(layers.LSTM(6, return_sequences=True)(layers.Embedding(9, 4)(tokens)))
    model = keras.Model(tokens, layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
    assert model.output_shape == (None, 8, 3)
    return model.predict(data(3, 4, 9).argmax(-1), verbose=0)
