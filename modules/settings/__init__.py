"""The sections of the config file: every default stands here, and nothing heavy is imported."""
