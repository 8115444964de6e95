"""The trusted container beside each sandbox: it keeps the clock, runs the agent and grades."""
