"""Downloads, converts and serves a small open model in the embedded cluster, for `aosctl demo --model`."""
