"""The most mass that can be paired between two weighted point sets within a given distance."""
