"""The exported model: its card, and how it is written, loaded and scored."""
