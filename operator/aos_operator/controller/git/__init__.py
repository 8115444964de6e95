"""Implements `suite.git`: fetches a repository and reads its suite in a child process."""
