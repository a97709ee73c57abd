"""From a caller's data to the solver's arrays and back: encode, merge and sort, scale."""
