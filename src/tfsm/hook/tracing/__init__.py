"""Which lines a tf.function or a tf.data function holds, and running those eagerly."""
