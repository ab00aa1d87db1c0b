"""Finite elements: the only importer of DOLFINx, UFL and PETSc."""

from importlib import import_module

from flows.signals import handlers_kept

# Both start as they load, and take over signals: PETSc would abort on a closed pipe.
with handlers_kept():
    import_module("mpi4py.MPI")
    import_module("petsc4py.PETSc")
