"""The tf.Transform graph that turns raw cells into features."""
