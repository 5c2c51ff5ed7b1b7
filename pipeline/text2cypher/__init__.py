"""Answers questions on any graph, by choosing among the valid queries of its schema."""
