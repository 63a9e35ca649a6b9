"""Task families with known strategies, and the base model that is fitted to them."""
