"""The parts of the readers that scan with a Python library: those of HDF5 and LMDB."""
