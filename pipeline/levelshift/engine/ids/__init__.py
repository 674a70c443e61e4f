"""Ids and references: reading them, finding their flaws, and checking that a migration adds none."""
