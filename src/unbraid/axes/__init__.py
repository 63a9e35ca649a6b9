"""Several independent choices in each response, found in its text and in a model's features."""
