"""The ways to say how a variable was measured, one to a file."""
