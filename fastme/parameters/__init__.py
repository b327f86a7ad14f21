"""Parameters as a recorded program: their transforms, priors and units."""
