"""Exact sampling, behind one interface."""
