"""The HTML pages, their figures, and the summaries for a terminal."""
