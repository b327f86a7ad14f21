"""The user's table and formula, read into checked columns."""
