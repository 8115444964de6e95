"""The pure core that the operator, the proctor and the simulator share. It has no I/O and no clock."""
