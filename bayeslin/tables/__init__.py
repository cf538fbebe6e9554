"""Any table that a user holds, in memory or in Dask's partitions, as plain columns."""
