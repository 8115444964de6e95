"""The proctor's end of the link to the operator: the assignment comes in, and the journal goes out."""
