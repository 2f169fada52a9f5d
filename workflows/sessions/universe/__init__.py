"""How a session follows a universe: the symbols that it needs, and when to look again."""
