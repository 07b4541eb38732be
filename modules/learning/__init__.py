"""The network and its training, on Keras alone. Importing this package imports no backend."""
