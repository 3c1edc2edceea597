"""The report as people read it: in the terminal and as card.html."""
