"""How often a model's safeguards give way, by category and by vector. docs/redteam.md is its manual."""
