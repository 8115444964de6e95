"""Access to the API server: the client, the caches that kopf feeds, and the work queue."""
