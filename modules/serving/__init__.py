"""The HTTP server, and batch prediction."""
