"""`aosctl suite build`: the images of tasks that have a Dockerfile."""
