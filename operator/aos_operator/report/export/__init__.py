"""A run in other harnesses' layouts."""
