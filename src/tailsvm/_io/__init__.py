"""Files: tables in, predictions out, and models in and out."""
