"""The five stages of a run. Each is cached, and imports its heavy libraries only when it has work to do."""

STAGES = ("ingest", "retrieve", "prune", "train", "evaluate")
