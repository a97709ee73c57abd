"""A module for each section of the report. It measures, and says in plain words what it found."""
