"""What differs between models or steps, which reward pays for it, and what it does to scores."""
