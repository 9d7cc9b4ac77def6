"""Trajectories of fields on a grid, from NumPy and HDF5 files. Only the frames that are asked for are read."""
