"""Presentation: terminal text, JSON output, the HTML report and exports. It computes no figures and contains no SQL."""
