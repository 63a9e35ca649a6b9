"""The page on a comparison of levels, and its findings in words."""
