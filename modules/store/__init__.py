"""What a workspace keeps: its contract, its schema and its released models."""
