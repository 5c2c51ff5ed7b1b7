"""What the shipped parser is trained on: model-written domains, their questions, and a grammar for more."""
