"""A stand-in, until the package's root imports from run.py."""

from evenhand.jobs.monitor.run import monitor as monitor
