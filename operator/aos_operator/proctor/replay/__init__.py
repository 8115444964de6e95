"""Replays recorded conversations at a model server. The proctor is the client, and its pod has no sandbox."""
