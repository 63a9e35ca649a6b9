"""What the frozen model computes on a response, and the axes that show only there."""
