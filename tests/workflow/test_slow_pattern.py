"""A regular expression that hangs in a job of real Snakemake."""

import yaml
from checkout import python
from support import ROOT


def test_it_is_stopped_and_the_folder_keeps_its_other_settings(tmp_path):
    rows = [f"solve:{n}x+{n}={2 * n},{'1' * 40}{end}" for n in range(2, 9) for end in "23"]
    (tmp_path / "table.csv").write_text("\n".join(["prompt,response", *rows]))
    line = "discover table.csv --out out -c1 --set discover.use_model=false --define x=(1+)+#"
    arguments = [*line.split(), "--model", ROOT / "results/published/full/base"]
    said = python("-m", "unbraid", *arguments, folder=tmp_path, path=ROOT / "src", fails=True)
    assert "[discover]" in said and "'(1+)+#' was stopped" in said and "are not stored" in said
    config = yaml.safe_load((tmp_path / "out/config.yaml").read_text())
    assert not config["define"] and config["discover"]["use_model"] in (False, "false")
