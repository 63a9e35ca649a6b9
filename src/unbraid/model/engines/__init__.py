"""Sampling on transformers and on vLLM, behind one interface."""
