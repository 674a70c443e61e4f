"""Folders and archives behind one protocol, durable replacement, the journal and the lock."""
