"""Reads items from git repositories, files, GitHub and Jira. `contract.py` defines the common interface."""
