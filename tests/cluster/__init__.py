"""A package, so that its cluster closes when its last test is done."""
