from evenhand.inputs.tables.output import check_writable, write_table

__all__ = ["check_writable", "write_table"]
