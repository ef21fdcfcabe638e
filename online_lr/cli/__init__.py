"""The command line: `parser` reads it, `commands` acts on it, and `main` reports how it went."""
