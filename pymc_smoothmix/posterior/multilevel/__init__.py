"""Reports on group-level terms."""
