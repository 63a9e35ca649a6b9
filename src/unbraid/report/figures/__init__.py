"""The figures of an experiment. They need matplotlib."""
