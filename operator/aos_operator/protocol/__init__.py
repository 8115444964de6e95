"""The control link between the operator and a proctor."""
