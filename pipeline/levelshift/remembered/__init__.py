"""What earlier runs let a run skip or excuse: the cache of `--deep-changed`, and known problems."""
