"""Access to the user's machine: running programs, installing tools, root, cgroups and the state folder."""
