"""The LLM categorizer. `endpoint` loads the openai SDK, so its dependents are imported only to send a request."""
