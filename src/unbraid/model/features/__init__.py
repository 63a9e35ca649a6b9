"""The frozen model's features of a response, and the search for axes in them."""
