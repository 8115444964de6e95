"""Runs an ALE task's hooks in a container of the task's image.

These files are copied there, so they use only each other and the standard library of Python 3.10 to 3.13.
"""
