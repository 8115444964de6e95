"""Each task format, read into the one Task model."""
