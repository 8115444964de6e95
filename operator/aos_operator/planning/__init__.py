"""From a run's spec and suite to the trials that it needs. No cluster."""
