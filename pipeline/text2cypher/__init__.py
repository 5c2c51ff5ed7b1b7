"""Answers questions on any graph, by choosing among the valid queries of its schema."""

from pathlib import Path

# The shipped parser.
PRETRAINED = Path(__file__).with_name("pretrained")
