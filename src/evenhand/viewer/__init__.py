"""`evenhand view`: a run's answers in a browser, served on the loopback."""
