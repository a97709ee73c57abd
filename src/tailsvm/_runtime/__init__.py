"""What every numerical layer runs on: array types, threads, compilation and vector arithmetic."""
