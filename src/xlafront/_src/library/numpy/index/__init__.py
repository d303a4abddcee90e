"""Reading and writing by index or by mask."""
