"""What the operator and the proctor share: the link's messages and keys, the pod's layout, and the canary."""
