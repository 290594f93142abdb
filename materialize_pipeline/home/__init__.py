"""The home, which is the directory of all local state: how it is found, protected and tied to its settings file."""
