"""What the page's script reads: every row's values, a sample of the texts, and addresses."""
