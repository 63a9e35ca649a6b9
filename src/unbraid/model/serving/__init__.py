"""The guide inside vLLM, and the server that runs it."""
