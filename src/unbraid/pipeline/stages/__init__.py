"""The workflow's stages. A stage's `run` turns files into files, as `unbraid stage NAME`.

Stages never import one another.
"""
