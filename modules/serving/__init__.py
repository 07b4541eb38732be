"""The exported model, and the ways to query it."""
