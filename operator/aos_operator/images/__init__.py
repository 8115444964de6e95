"""Building the cluster's images and handing them to containerd."""
