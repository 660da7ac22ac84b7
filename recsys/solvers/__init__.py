"""Encoded rows in, parameters out: the loops around the kernels."""
