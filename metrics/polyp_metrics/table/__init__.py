"""Several methods in one table, with paired tests and the usual figures. See docs/tables.md."""
