# What the stages need, for those who keep their environments in conda. `make` does not use it.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
