"""Runs commands in the sandbox container, through the shell loop (loop.sh) that is its main process."""
