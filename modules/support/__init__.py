"""Plumbing: the file system, Beam jobs, plugins and logging."""
