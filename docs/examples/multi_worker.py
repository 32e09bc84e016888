"""Train on every host: --instances 2. Keras 3's fit() fails under this strategy; a loop works."""

import os

import keras
import numpy as np
import tensorflow as tf

BATCH = 16
strategy = tf.distribute.MultiWorkerMirroredStrategy()  # reads TF_CONFIG
with strategy.scope():
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    optimizer = keras.optimizers.SGD(0.3)
    optimizer.build(model.trainable_variables)


def replica_step(features: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.square(model(features) - targets)) / BATCH
    optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    return loss


@tf.function
def train_step(batch: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
    return strategy.reduce("SUM", strategy.run(replica_step, args=batch), axis=None)


x = np.random.default_rng(0).random((160, 4), dtype="float32")
rows = tf.data.Dataset.from_tensor_slices((x, x.sum(axis=1, keepdims=True))).batch(BATCH)
for step, batch in enumerate(strategy.experimental_distribute_dataset(rows), 1):
    loss = train_step(batch)
    print(f"Step {step}: loss {loss:.4f}")

print("Weights:", model.get_weights()[0].ravel())
if os.environ["SM_CURRENT_HOST"] == "algo-1":
    model.save(os.path.join(os.environ["SM_MODEL_DIR"], "model.keras"))
