"""A Hugging Face model: loading it, its batches and its forward passes."""
