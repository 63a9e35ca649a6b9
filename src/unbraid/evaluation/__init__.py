"""Metrics, probes and their intervals."""
