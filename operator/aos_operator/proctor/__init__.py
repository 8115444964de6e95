"""The proctor: the trusted container beside each sandbox. It runs the clock, the agent and the grader.

Start reading at service.py, then run/trial.py.
"""
