"""The mount paths of a pod's volumes, for the operator's manifests and for the proctor."""

DATA_FOLDER = "/data"  # the suite.data volume
PRIVATE_FOLDER = "/proctor"  # the journal and tasks' files; the sandbox does not mount it
SHARED_FOLDER = "/aos"  # the proctor writes it, and the sandbox mounts it read-only
LOOP_SCRIPT = "loop.sh"
