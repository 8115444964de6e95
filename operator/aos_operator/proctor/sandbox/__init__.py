"""Runs commands and handles files in a sandbox container, through its supervisor (supervisor/main.c)."""
