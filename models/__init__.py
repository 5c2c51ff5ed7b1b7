"""Tensors in, scores out. Nothing here knows of Neo4j, files of questions or recipes."""
