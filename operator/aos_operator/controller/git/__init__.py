"""suite.git: a repository, fetched and read in a process of its own."""
