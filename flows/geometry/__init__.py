"""Boundaries as plain arrays: contouring, remeshing and distances."""
