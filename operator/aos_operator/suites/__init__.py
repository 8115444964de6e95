"""Reads suites of tasks, in each supported format, into one model: `suite.Suite` and `task.Task`.

`folder.read_folder` reads a folder in the format of Harbor, AOS-Bench or Agents' Last Exam. `mlperf/` reads
a file of recorded conversations. `sources.py` reads either by its path, inline tasks and the built-in suites.
"""
