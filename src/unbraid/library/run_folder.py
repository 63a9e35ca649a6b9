"""A run's folder: its editable config, its copy of the input, and what may replace them."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from unbraid.axes.naming import NAMED_AXES
from unbraid.errors import UserError
from unbraid.library.input_copies import continues, is_a_copy, name_of_copy, stage_copy
from unbraid.library.layout import check_is_outside_results, holds_a_run, naming_the_folder
from unbraid.library.lock import locked
from unbraid.pipeline_files import PIPELINE
from unbraid.reading.sources import as_a_file
from unbraid.settings.editing import CONFIG, EditableConfig
from unbraid.settings.yaml_text import read_settings_file
from unbraid.storage.atomic import finish_transaction, remove, transaction

TEMPLATE = PIPELINE / "workflow" / "own_prompts.yaml"  # the config of a new folder
VERIFIERS = ("verifier.answers", "verifier.function", "verifier.scores")
INPUT_KINDS = ("prompts", "responses")


@dataclass(frozen=True)
class Request:
    """What a command or a call asks of a folder."""

    out: Path
    trains: bool
    sources: Mapping[str, Any] = field(default_factory=dict)  # under "prompts" or "responses"
    overlays: Sequence[Path | Mapping[str, Any]] = ()  # configs, which win over the folder's
    settings: Sequence[tuple[str, Any]] = ()  # single keys, which win over the overlays
    overwrites: bool = False  # lets other data in, and searches afresh if nothing is trained

    @property
    def folder(self) -> Path:
        return Path(os.path.expanduser(self.out)).absolute()  # noqa: PTH111 (it never raises)

    def needs_a_model(self) -> bool:
        with naming_the_folder(self.folder):
            finish_transaction(self.folder)
            config = EditableConfig(self.folder / CONFIG if holds_a_run(self.folder) else TEMPLATE)
        config.apply(self.overlays, self.settings)
        return self.trains or config.get("base.model") not in (None, "null", "")


@contextmanager
def opened(
    request: Request, only_looks: bool = False, first_settings: Mapping[str, Any] | None = None
) -> Iterator["RunFolder"]:
    """Lock the request's folder and yield it. A dry run, which `only_looks`, takes no lock.

    `first_settings` are laid over the config if that names no base model yet.
    """
    with naming_the_folder(out := request.folder), ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        given = {kind: each for kind, each in request.sources.items() if each is not None}
        files = {kind: as_a_file(each, scratch) for kind, each in given.items()}
        if any(each.resolve() == out.resolve() for each in files.values()):
            raise UserError(f"{out} holds the input. Give --out a folder of its own.")
        check_is_outside_results(out)
        if not only_looks:
            stack.enter_context(locked(out))
        yield RunFolder(request, files, scratch, first_settings or {})


class RunFolder:
    """A folder with a request's settings laid over its own. Only `saving` writes to the folder."""

    def __init__(
        self,
        request: Request,
        files: Mapping[str, Path],
        scratch: Path,
        first_settings: Mapping[str, Any],
    ) -> None:
        self._request, self.path, self.scratch = request, request.folder, scratch
        self.exists = holds_a_run(self.path)
        file = self.path / CONFIG if self.exists else TEMPLATE
        self.config_before, self.config = EditableConfig(file), EditableConfig(file)
        if not self.exists:
            self.config.set("name", _as_a_name(self.path.name))
        if not self.config.get("base.model"):
            self.config.lay_over(first_settings)
        self._apply_request(files)
        if self.exists:
            self._refuse_to_lose_results()
        self._check_has_inputs()

    @property
    def uncopied_inputs(self) -> dict[str, Path]:
        """The tables that the config names by absolute paths, under "prompts" or "responses"."""
        files = {kind: Path(self.config.get(f"{kind}.file") or "") for kind in INPUT_KINDS}
        return {kind: file for kind, file in files.items() if file.is_absolute()}

    @cached_property
    def changed_inputs(self) -> list[Path]:
        """The uncopied inputs that differ from the folder's copies."""
        inputs = self.uncopied_inputs.values()
        return [each for each in inputs if not is_a_copy(each, self.path / name_of_copy(each))]

    def backed_up(self) -> Callable[[], None]:
        """Copy what `saving` will replace, and return a function that puts it back."""
        copies = [self.path / name_of_copy(each) for each in self.changed_inputs]
        backups = {copy: self.scratch / f"backup {n}" for n, copy in enumerate(copies)}
        for copy in filter(Path.exists, copies):
            (shutil.copytree if copy.is_dir() else shutil.copy2)(copy, backups[copy])

        def restore() -> None:
            self.config_before.save(self.path / CONFIG)
            for copy in (each for each in copies if backups[each].exists()):
                remove(copy)
                shutil.move(backups[copy], copy)

        return restore

    @contextmanager
    def saving(self) -> Iterator[Path]:
        """Yield a staging folder. Its files, the config and the input are then saved together."""
        inputs, changed = self.uncopied_inputs, self.changed_inputs
        with transaction(self.path) as staging:
            # Another run's config may carry names. With that run's memo, they are refused unless
            # the same axes are found here.
            for overlay in (each for each in self._request.overlays if isinstance(each, Path)):
                memo = overlay.parent / NAMED_AXES
                if memo.is_file() and not (self.path / NAMED_AXES).exists():
                    (staging / NAMED_AXES).parent.mkdir(exist_ok=True)
                    shutil.copyfile(memo, staging / NAMED_AXES)
            yield staging
            for source in changed:
                stage_copy(source, self.path, staging)
            for kind, source in inputs.items():
                self.config.put([kind, "file"], name_of_copy(source).as_posix())
            self.config.save(staging / CONFIG)
        for source in changed:
            # A copied folder's files keep their dates, so Snakemake needs this to see a change.
            (self.path / name_of_copy(source)).touch()

    def _apply_request(self, files: Mapping[str, Path]) -> None:
        request, config = self._request, self.config
        # `discover` leaves alone what a folder has trained, and the report on that.
        if not (request.trains or (self.path / "models").exists()):
            config.set("run", [])
        elif config.get("run") == []:
            config.set("run", read_settings_file(TEMPLATE)["run"])
        if not request.trains:
            config.set("discover.in_a_run", True)
        verifiers = [(key, each) for key, each in request.settings if key in VERIFIERS and each]
        if (
            config.get("verifier.passing_score") is not None
            and any(map(config.get, VERIFIERS))
            and any(config.get(key) != each for key, each in verifiers)
        ):
            config.set("verifier.passing_score", None)  # it was meant for the earlier scores
        tables = [(f"{e}.file", str(files[e]) if e in files else None) for e in INPUT_KINDS]
        config.apply(request.overlays, [*(tables if files else ()), *request.settings])

    def _check_has_inputs(self) -> None:
        get = self.config.get
        if not get("base.model") and (get("run") or get("prompts.file")):
            raise UserError("A new run needs --model.")
        if not any(get(f"{kind}.file") for kind in INPUT_KINDS):
            raise UserError("A new run needs --prompts, or a file of responses.")
        if get("out") != ".":
            raise UserError("out: must stay `.` in a folder of `unbraid run`. Use --out.")

    def _refuse_to_lose_results(self) -> None:
        """Refuse other data, or another model for a search, where results would be replaced.

        `unbraid run` may be given other prompts or another model. It reuses the samples that apply.
        """
        config, out, trains, changed = self.config, self.path, self._request.trains, []
        for kind in INPUT_KINDS:
            new, old = (each.get(f"{kind}.file") for each in (config, self.config_before))
            if new == old:
                continue
            if new and old and is_a_copy(out / new, out / old):
                config.put([kind, "file"], old)  # the same table under another name
            elif new and old and self._goes_on_with(out / new, out / old):
                continue
            elif kind == "responses" or not trains:
                changed.append("other data")
        model_before = self.config_before.get("base.model")
        if not trains and model_before not in (None, config.get("base.model")):
            changed.append("another model")
        if changed and not trains and (out / "models").exists():
            raise UserError(
                f"{out} holds models that were trained with {changed[0]}, and `unbraid discover` "
                "never replaces those. Give --out a new folder."
            )
        has_results = any((out / e).exists() for e in ("axes.parquet", "samples.parquet", "models"))
        if changed and has_results and not self._request.overwrites:
            raise UserError(
                f"{out} holds results from {changed[0]}. Give --out a new folder, or replace them "
                "with --overwrite (in Python, overwrite=True)."
            )

    def _goes_on_with(self, source: Path, copy: Path) -> bool:
        """Whether a search of text alone is given a later state of its own table."""
        is_a_comparison = bool(self.config.get("compare.by"))
        return not self.config.get("base.model") and continues(source, copy, is_a_comparison)


def _as_a_name(text: str) -> str:
    name = "".join(c if c.isascii() and c.isalnum() else "-" for c in text).strip("-")[:100]
    return name if name.lower() not in ("", "published") else "default"


def threads_of(cores: int | str | None) -> int:
    """Return the number of cores to use, given `--cores` or `cores=`."""
    cores = None if cores is None else str(cores)
    if cores and cores != "all" and not (len(cores) < 9 and cores.isdecimal() and int(cores) > 0):
        raise UserError(f"--cores takes a number above 0, or all; got {cores!r}.")
    available = os.cpu_count() or 1
    return min(available, int(cores)) if cores and cores != "all" else available


def verifier_settings(
    answers: str | None, function: str | None, scores: Sequence[str] | None
) -> list[tuple[str, Any]]:
    """Return the settings that replace a folder's verifier with the one given, if any is."""
    one_or_several = scores[0] if scores and len(scores) == 1 else scores
    given = {"answers": answers, "function": function, "scores": one_or_several}
    return [(f"verifier.{key}", each) for key, each in given.items() if any(given.values())]
