"""`evenhand diff`: what changed, and for whom, in tables of answers."""
