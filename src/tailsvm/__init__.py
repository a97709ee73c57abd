"""Certified support vector machines for heavy-tailed and contaminated data."""
