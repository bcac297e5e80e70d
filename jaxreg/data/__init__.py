"""The design matrix: checking it, placing it and summing over its rows."""
