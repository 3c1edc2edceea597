"""Tests of a table of results, slice by slice: `evenhand slices`, and `evenhand judge` on top of it."""
