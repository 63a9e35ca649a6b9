"""Benchmarks of taught axes and of the list of unusual responses."""
