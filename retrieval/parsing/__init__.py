"""Semantic parsing without the network: what a graph can be asked, and the queries that a question may mean."""
