"""From typed cells to a described, cleaned and split table."""
