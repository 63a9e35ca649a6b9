"""Where the Snakefile and its companions are: inside the package, or at a checkout's root."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
IS_CHECKOUT = not (_PACKAGE / "pipeline" / "Snakefile").exists()
PIPELINE = _PACKAGE.parents[1] if IS_CHECKOUT else _PACKAGE / "pipeline"
