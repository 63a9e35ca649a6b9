"""Finding strategies without labels."""
