"""Behaviours that nobody listed: what a model says to one group alone, or no longer says. See docs/behaviours.md."""
