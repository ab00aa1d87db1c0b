"""Class densities: Gaussian mixtures, formulas, kernel estimates and callables."""
