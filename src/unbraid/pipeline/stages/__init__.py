"""Files in, files out. Each module has a `run`, called as `unbraid stage NAME`.

Stages never import one another.
"""
