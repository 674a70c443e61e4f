"""Reading and durably writing files that other programs use at the same time."""
