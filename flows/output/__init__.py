"""What a run leaves behind: ParaView series, checkpoints, tables, pictures and the report."""
