"""`init`: the shipped jobs, written out for one site's paths and user."""
