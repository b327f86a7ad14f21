"""The compiled parts of the two source papers' methods."""
