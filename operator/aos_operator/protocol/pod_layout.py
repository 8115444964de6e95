"""Where a pod's volumes are mounted."""

DATA_FOLDER = "/data"
PRIVATE_FOLDER = "/proctor"
SHARED_FOLDER = "/aos"  # the proctor writes it, and the sandbox mounts it read-only
LOOP_SCRIPT = "loop.sh"
