"""The warm start's search: one code for each response, read off the frozen model."""
