from evenhand.inputs.tables import Table, TableLike, open_table

__all__ = ["Table", "TableLike", "open_table"]
