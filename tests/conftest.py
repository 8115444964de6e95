from hypothesis import settings

# The same examples on every run, and no verdict that depends on how fast the machine is.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")
