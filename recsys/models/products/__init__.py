"""Rating models whose prediction is a dot product alone, with no biases: PMF and NMF."""
