"""Categorization: evidence building, redaction, the LLM and local categorizers, and their evaluation."""
