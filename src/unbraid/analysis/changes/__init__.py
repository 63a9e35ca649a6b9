"""What differs between models or steps, which score rewards it, and how the scores change."""
