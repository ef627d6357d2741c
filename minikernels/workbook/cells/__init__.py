"""What a notebook's cells use: the magics, listings, tables and verdicts."""
