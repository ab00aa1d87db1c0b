"""The output folder: ParaView series, tables, pictures and the report."""
