"""The one trainer, and running and storing what it trains. No Neo4j driver is imported here."""
