"""The workspace, its releases, and the rules for pushing, rolling back and accepting data."""
