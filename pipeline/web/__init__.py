"""`pipeline serve`: the JSON API and the page on it."""
