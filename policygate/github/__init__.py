"""Step summaries, annotations, the sticky comment and tracking issues. None of it can change a verdict."""
