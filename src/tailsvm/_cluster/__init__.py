"""Rows that stay on the workers of a Dask cluster.

These modules import Dask, so they are loaded only once one of its collections has been seen.
`table.ClusterTable` makes shards of such collections, on which the solvers' driver works.
"""
