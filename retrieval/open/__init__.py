"""Retrieval for open questions: link the topic, fetch its candidates, and hold them against the question."""
