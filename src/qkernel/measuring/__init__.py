"""What is measured (`experiment`), and who runs it (`simulator`, `device`)."""
