"""The names of the embedded cluster's own images."""

SANDBOX_IMAGE = "aos-operator/sandbox:local"
PAUSE_IMAGE = "aos-operator/pause:local"
DNS_IMAGE = "aos-operator/coredns:local"
OPERATOR_IMAGE = "aos-operator/operator:local"
