"""The game: one folder of models, steps and releases for each generation."""
