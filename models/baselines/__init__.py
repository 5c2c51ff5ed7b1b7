"""The graph models that Yasunaga et al. (2021) compare QA-GNN with."""
