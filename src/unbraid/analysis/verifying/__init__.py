"""Whether a response is right. Only evaluation descends from this."""
