from evenhand.inputs.tables.source import list_in

__all__ = ["list_in"]
