"""Linear algebra on tiles and small matrices."""
