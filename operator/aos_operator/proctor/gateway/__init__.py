"""The model gateway: forwards agents' requests to the run's endpoint, adds the API key and measures each
turn.

A request passes through connections.py, server.py, budget.py, relay.py and upstream.py, in that order.
"""
