"""What is done to one package before anything is written: discover, preflight, migrate and restore."""
