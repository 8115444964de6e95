"""The scripted model, for dry runs. It measures nothing about any model.

`apis/` reads a request as a conversation, `moves.py` decides the reply, and `model.py` times it and adds
faults. None of them does I/O: `server.py` serves them over HTTP.
"""
