"""Built-in data, users' tables, and splits."""
