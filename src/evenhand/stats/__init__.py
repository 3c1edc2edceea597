"""The statistics engine: score tables in, findings out."""
