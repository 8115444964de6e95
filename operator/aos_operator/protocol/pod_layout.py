"""The paths, port and variables that a pod's containers share, for the manifests and for the proctor."""

DATA_FOLDER = "/data"  # the suite.data volume
PRIVATE_FOLDER = "/proctor"  # the journal and tasks' files; the sandbox does not mount it
HARNESS_FOLDER = "/aos"  # in a sandbox: the supervisor, and each command's script and prompt
SHARED_FOLDER = f"{HARNESS_FOLDER}/bin"  # the proctor's container writes it, and sandboxes only read it

# The name avoids "supervisor", which tasks about supervisord look for and kill.
SUPERVISOR = f"{SHARED_FOLDER}/aos-init"
SUPERVISOR_IN_IMAGE = "/opt/aos/bin/aos-init"
SUPERVISOR_PORT = 8472  # on the pod's loopback
SUPERVISOR_PORT_VARIABLE = "AOS_SUPERVISOR_PORT"
SUPERVISOR_TOKEN_VARIABLE = "AOS_SUPERVISOR_TOKEN"

UNKNOWN_IMAGE_ADVICE = (
    "the operator could not read its ENTRYPOINT and USER, so it must be root and exec its arguments;"
    " start the run with `aosctl run` on a machine that can pull the image or has it in Docker"
)
