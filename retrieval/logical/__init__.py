"""Retrieval for logical queries."""
