"""The most mass that can be paired between two weighted point sets within a given distance.

Numba's cache watches only the file of each function: after editing one file here, delete this folder's __pycache__.
"""
