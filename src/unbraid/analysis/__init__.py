"""Trials, rivals, labellers, metrics and the verdict."""
