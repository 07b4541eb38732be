"""All that talks to ML Metadata: the connection, runs and provenance."""
