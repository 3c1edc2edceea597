"""What lets a stranger check a card: its pins, a replay with the model, and a verification without it."""
