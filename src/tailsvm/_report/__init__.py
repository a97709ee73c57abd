"""A fitted model in words and figures: the command line's summary, and the HTML report."""
