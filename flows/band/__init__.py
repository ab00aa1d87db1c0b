"""The mass in the band within ε of a boundary."""
