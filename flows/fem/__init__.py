"""Finite elements: the only importer of DOLFINx, UFL and PETSc."""
