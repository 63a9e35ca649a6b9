"""The readers and the evidence of axes that releases up to 0.5 stored. Nothing new uses them."""
