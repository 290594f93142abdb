"""The local categorizer: keyword rules and a logistic regression over text and paths. It needs no LLM."""
