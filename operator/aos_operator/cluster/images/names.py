"""The images that the embedded cluster builds."""

SANDBOX_IMAGE = "aos-operator/sandbox:local"
PAUSE_IMAGE = "aos-operator/pause:local"
OPERATOR_IMAGE = "aos-operator/operator:local"
