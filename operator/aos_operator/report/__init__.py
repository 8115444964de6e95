"""From a run's stored files to what people read."""
