"""Reads a Harbor task's docker-compose.yaml into the containers of one pod.

project.py loads the file, and containers.py turns it into services.
"""
