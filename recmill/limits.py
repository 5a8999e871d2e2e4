"""What input may hold. Past a limit, a run stops with exit status 2."""

MAX_LINE = 2_000_000
"""Characters in a line of text, or in a quoted field."""
MAX_COLUMNS = 2000
MAX_FIELD = 2000
"""Characters in an id or a category."""
MAX_LISTED = 1000
"""Values in a multi-valued field."""
YEARS = 1971, 2099
"""A time outside them is a placeholder or a mistake, and its row is rejected."""
MAX_HISTORY = 1000
"""Embeddings and channels learn from so many of a user's latest positives, so that a bot cannot
swamp them."""
