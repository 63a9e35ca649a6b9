"""What follows from a config: which jobs there are, and what each starts from."""

from pathlib import Path
from typing import Any

from unbraid.axes.chosen import Wanted
from unbraid.axes.flat import flat_namings
from unbraid.axes.written_names.stored import WRITTEN_NAMES
from unbraid.model.engines.gpus import visible_gpus
from unbraid.model.latents.registry import LATENTS
from unbraid.pipeline.labelling import Labelling
from unbraid.research.benchmark.traces import FAMILIES
from unbraid.settings.axis_names import DROP, FLAT_AXIS, is_number, namings_in
from unbraid.settings.schema import Config
from unbraid.settings.validation import has_labels, users_file
from unbraid.user_functions import file_of, names_a_file


class Plan:
    """Answers the Snakefile's questions about a config. Paths are relative to `out`."""

    def __init__(self, config: Config) -> None:
        self._config = config
        benchmark, labeller = config["benchmark"], config["labeller"]
        self.out = Path(config["out"] or f"results/{config['name']}")
        self.sizes = {family: benchmark["sizes"][family] for family in benchmark["families"]}
        self.splits = {
            key: value
            for key, value in config["prompts"].items()
            if key not in ("file", "column", "template")
        }
        self.reading = {key: config["prompts"][key] for key in ("column", "template")}
        self.fits_base = config["base"]["model"] is None or config["base"]["fine_tune"]
        self.has_own_prompts = users_file(config) is not None
        self.has_own_responses = config["responses"]["file"] is not None
        self.responses = "responses.parquet" if self.has_own_responses else "samples.parquet"
        self.has_labels = has_labels(config)
        self.labelling: Labelling = {
            "labeller": labeller,
            "separators": benchmark["separators"],
            "buried": benchmark["buried"],
        }
        self.labeller_file = str(file_of(labeller)) if labeller else None

        seeds_of = dict.fromkeys(config["run"], config["seeds"])
        seeds_of |= {n: config["seeds"][:1] for n in config["run_once"] if n not in seeds_of}
        self.jobs = [(name, seed) for name, seeds in seeds_of.items() for seed in seeds]
        self.variants = {name: config["variants"][name] for name in seeds_of}
        self.guided = [
            name for name, row in config["variants"].items() if LATENTS[row["latent"]].is_guided
        ]
        self.guided_jobs = [job for job in self.jobs if job[0] in self.guided]
        self.trained_jobs = [job for job in self.jobs if job[0] not in self.guided]
        self.trained_variants = {name: self.variants[name] for name, _ in self.trained_jobs}
        # For a guide that is not compared with trained variants, labels judge only the steering.
        self.scores_labels = self.has_labels and bool(self.trained_jobs)
        self.compared_guides = self.guided_jobs if self.scores_labels else []
        self.supervised = [name for name, row in self.variants.items() if row["start"] == "labels"]
        self._flat_namings = flat_namings(config["axes"])
        self.changes = {group: e.merges for group, e in self._flat_namings.items() if e.merges}
        self.cluster_tables = sorted(
            {
                f"assignments/{self._search_seed(seed)}/clusters.parquet"
                for name, seed in self.jobs
                if self._source(name) in ("head", "kmeans")
            }
        )

        discover = config["discover"]
        starts = {row["start"] for row in self.variants.values()}
        self.finds_axes = (
            discover["in_a_run"] or bool(config["define"]) or not self.jobs or "axis" in starts
        )
        self.has_model = config["base"]["model"] is not None or not self.has_own_responses
        self.axes_use_model = discover["use_model"] is True and self.has_model
        # The search itself then reads the model's features, for the groups that need them.
        self.axes_may_use_model = discover["use_model"] == "auto" and self.has_model
        # The flat partition is shown as an axis, so that it can be named before training.
        self.shows_partition = self.axes_use_model and self.has_own_prompts
        self.defining_files = [
            str(file_of(e)) for e in config["define"].values() if names_a_file(e)
        ]
        self.axes_page = "axes.html" if self.jobs else "report.html"
        # No rule makes this file: only `unbraid discover --name-server` does, after the workflow.
        self.written_names = WRITTEN_NAMES if (self.out / WRITTEN_NAMES).is_file() else None

        # Only the jobs that have the same strategies as the first are compared with the rivals.
        steerable = [job for job in self.jobs if self._can_be_steered(job[0])]
        steerable.sort(key=lambda job: (job[0] not in self.guided, self._source(job[0]) != "axis"))
        self.steered_jobs = [
            e for e in steerable if self._strategies(*e) == self._strategies(*steerable[0])
        ]
        verifier = config["verifier"]
        self.verifier_file = str(file_of(verifier["function"])) if verifier["function"] else None
        may_fail = not self.has_own_prompts and any(FAMILIES[e].solution for e in self.sizes)
        verifies_any_text = may_fail or bool(verifier["answers"] or verifier["function"])
        self.verifies_steered = verifies_any_text and bool(self.steered_jobs)
        self.has_payoff = self.verifies_steered or (
            self.finds_axes and (verifies_any_text or bool(verifier["scores"]))
        )
        self.explored = config["sample"]["per_prompt"] if verifies_any_text else 0

        self.chooses_length = config["sample"]["max_new_tokens"] is None
        states = str(self.out / "states"), config["guide"]["megabytes"]
        self.keeps_states = states if self.guided_jobs else None
        uses_vllm, self.why_this_sampler = self._sampler()
        self.vllm = config["vllm"] if uses_vllm else None
        self.sampling_gpus = config["vllm"]["tensor_parallel"] if uses_vllm else 1
        # A job for which no GPU is counted must take none.
        self.compute = config["compute"] if self.gpus() else config["compute"] | {"device": "cpu"}

    def has_codes(self, variant: str) -> bool:
        return LATENTS[self._config["variants"][variant]["latent"]].has_codes

    def assignment(self, variant: str, seed: int) -> str | None:
        source = self._source(variant)
        if source in (None, "labels"):
            return source and "assignments/labels.parquet"
        if source == "axis":
            return f"assignments/axis/{variant}.parquet"
        name = "regrouped" if source == "head" and self.changes else source
        return f"assignments/{self._search_seed(seed)}/{name}.parquet"

    def starts_from_axes(self, variant: str) -> bool:
        return self._source(variant) == "axis" and self.has_codes(variant)

    def named_codes(self, variant: str, seed: int) -> str | None:
        """Return the first assignment whose codes have names, as it was before any were merged."""
        start = self._config["variants"][variant]["start"] if self.has_codes(variant) else None
        if start == "head":
            return f"assignments/{self._search_seed(seed)}/head.parquet"
        return self.assignment(variant, seed) if start in ("axis", "labels") else None

    def wanted_axes(self, variant: str) -> Wanted:
        row, namings = self._config["variants"][variant], namings_in(self._config["axes"])
        numbers = [int(each) for each in row["axes"] if is_number(each)]
        defined = {name for name in row["axes"] if name in self._config["define"]}
        latent = LATENTS[row["latent"]]
        wanted = Wanted(
            numbers=numbers,
            named={},
            defined=[],
            dropped={},
            merges={},
            several=latent.has_axes,
            is_guided=latent.is_guided,
        )
        # A guide learns the axes that are not asked for, too.
        takes_any = not row["axes"] or latent.is_guided
        for group, axes in namings.items():
            for key, naming in axes.items():
                if naming.name in row["axes"] and isinstance(key, int):
                    wanted["named"].setdefault(group, []).append(key)
                elif naming.name in row["axes"]:
                    defined.add(str(key))
                elif naming.name == DROP and takes_any:
                    wanted["dropped"].setdefault(group, []).append(key)
                is_asked = naming.name in row["axes"] or key in (*numbers, *row["axes"])
                if naming.merges and (is_asked or (takes_any and key != FLAT_AXIS)):
                    wanted["merges"].setdefault(group, {})[str(key)] = naming.merges
        wanted["defined"] = sorted(defined)
        return wanted

    def gpus(self, wanted: int = 1) -> int:
        """Return how many GPUs to ask a cluster for. By default the small Llama takes none."""
        device = self._config["compute"]["device"]
        is_small = self._config["base"]["model"] is None
        return 0 if device == "cpu" or (device == "auto" and is_small) else wanted

    def _source(self, variant: str) -> str | None:
        """Return where a variant's first codes come from.

        A latent with codes needs them even for a random start, to know how many there are.
        """
        row = self._config["variants"][variant]
        if row["start"] == "random":
            return "head" if self.has_codes(variant) else None
        return row["start"]

    def _can_be_steered(self, variant: str) -> bool:
        return self.has_codes(variant) and self.variants[variant]["start"] in (
            "head",
            "kmeans",
            "axis",
        )

    def _strategies(self, variant: str, seed: int) -> Any:
        if self._source(variant) != "axis":
            return self.assignment(variant, seed)
        # A guide and a product that name the same axes are evaluated on the same.
        named = {"is_guided": None, "dropped": None} if self.variants[variant]["axes"] else {}
        return {**self.wanted_axes(variant), **named}

    def _search_seed(self, seed: int) -> int:
        """Return the seed of the flat partition that a job starts from.

        Names are given to the first seed's partition, so with names every job starts from that.
        """
        return self._config["seeds"][0] if self._flat_namings else seed

    def _sampler(self) -> tuple[bool, str]:
        sampler = self._config["sampler"]
        if self._config["base"]["model"] is None:
            return False, "the benchmark's own model is too small for vLLM"
        if sampler != "auto":
            return sampler == "vllm", f"sampler is {sampler}"
        if self._config["compute"]["device"] == "cpu":
            return False, "compute.device is cpu"
        has_gpu = bool(visible_gpus())
        return has_gpu, f"this machine has {'a' if has_gpu else 'no'} CUDA device"
