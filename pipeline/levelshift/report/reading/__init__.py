"""Reading a reports folder back, for `report`, `status` and the runs that follow."""
