"""One file per agent: how it is started on a task."""
