"""How far the data are from a built model, and what follows: wider draws, or a warning."""
