"""Rows sorted into segments, and laid out as the compiled core reads them."""
