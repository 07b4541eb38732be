"""The HTML report, and the same views in notebooks."""
