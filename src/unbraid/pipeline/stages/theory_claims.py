"""Check every claim about the toy model, and stop at one that fails."""

import csv
import logging
from pathlib import Path

from unbraid.research.theory.claims import CLAIMS

logger = logging.getLogger(__name__)


def run(out: Path) -> None:
    with out.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["claim", "cases", "held"])
        for text, check in CLAIMS.items():
            outcomes = list(check())
            logger.info("%d of %d: %s", sum(outcomes), len(outcomes), text)
            if not all(outcomes):
                raise AssertionError(text)
            table.writerow([text, len(outcomes), sum(outcomes)])
