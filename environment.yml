name: adversarial-flows
channels:
  - conda-forge
dependencies:
  - python=3.12
  # Finite elements and MPI
  - fenics-dolfinx=0.11.0
  - mpich=5.0.1
  - mpi4py=4.1.2
  - petsc4py=3.25.4
  - c-compiler=2.0.0  # DOLFINx compiles each form on first use
  # Numerics
  - numpy=2.5.4
  - scipy=1.18.1
  - numba=0.68.0
  - llvmlite=0.50.0
  - scikit-learn=1.9.1
  - clarabel=0.11.1
  - threadpoolctl=3.7.0
  - psutil=7.2.2
  - cloudpickle=3.1.2
  # Files and pictures
  - pandas=3.0.6
  - openpyxl=3.1.5
  - pyarrow=25.0.0
  - beautifulsoup4=4.15.0
  - soupsieve=3.0.3
  - liac-arff=2.5.0
  - h5py=3.16.0
  - sqlite=3.53.4  # left free, the solver takes a build that overwrites the library Python needs
  - meshio=5.3.5
  - pyvista=0.49.0
  - vtk-base=9.7.0
  - matplotlib-base=3.11.2
  - pillow=12.3.0
  - jinja2=3.1.6
  # Command line
  - typer=0.27.3
  - rich=15.0.0
  - pydantic=2.14.1
  # Development
  - pytest=9.1.1
  - hypothesis=6.170.1
  - ruff=0.16.9
  - mypy=1.20.0
  - pytest-xdist=3.8.0
  - hatchling=1.32.4
  - editables=0.6
  - pip=26.2.1
  - pip:
      - mmgpy==0.17.1
      - import-linter==2.18
