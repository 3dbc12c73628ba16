"""Everything that depends on the platform or on XLA. `target.py` says which platform that is."""
