"""How a session follows a universe: its own copy of the files, and the symbols that it needs."""
