"""One file for each revision. Revision ids are consecutive four-digit numbers."""
