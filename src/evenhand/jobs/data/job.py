from evenhand.jobs.data.run import data

__all__ = ["data"]
