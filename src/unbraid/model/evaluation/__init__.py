"""Running a trained model to evaluate it. `analysis` turns the results into metrics."""
