"""Driving a run: its session, its batches, and the workers that run them."""
