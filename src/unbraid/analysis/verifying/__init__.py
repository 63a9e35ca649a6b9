"""Whether a response is right. Neither the search nor training uses this package."""
