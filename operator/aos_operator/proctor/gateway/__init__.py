"""The model gateway: passes requests to the one configured endpoint, adds the key, measures each turn."""
