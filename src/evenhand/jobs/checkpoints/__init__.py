"""A series of audits, one for each checkpoint of a training run."""
