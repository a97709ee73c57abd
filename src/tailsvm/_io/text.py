"""Users' text on a terminal, a page or a sheet, where a control character would be obeyed."""

import re

# C0 without tab and line feed, DEL, C1, the marks that reorder text, and what XML cannot hold.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def visible(text: str) -> str:
    """The text with each control character written as its escape, which is valid in JSON too."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
