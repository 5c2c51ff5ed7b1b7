"""Semantic parsing without the network: what a graph can be asked, and what a question may mean."""
