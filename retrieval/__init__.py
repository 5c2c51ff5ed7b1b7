"""From a question's text to its subgraph, and on to PyG batches."""
