"""Scorers: texts in, numbers out."""
