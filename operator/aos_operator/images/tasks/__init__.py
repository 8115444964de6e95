"""Builds the images of tasks that have a Dockerfile, for `aosctl suite build`."""
