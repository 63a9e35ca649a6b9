"""A run's folder: its editable config and its copy of the input, and what may replace them."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from unbraid.axes.naming import NAMED_AXES
from unbraid.errors import UserError
from unbraid.library.input_copies import is_a_copy, place_of_copy, write_copy
from unbraid.library.ledger import Ledger
from unbraid.library.lock import only_launch, still_going
from unbraid.library.out_folder import holds_a_run
from unbraid.library.pattern_trial import try_patterns
from unbraid.pipeline_files import PIPELINE
from unbraid.reading.sources import as_a_file
from unbraid.settings.editing import CONFIG, EditableConfig
from unbraid.settings.yaml_text import read_settings_file
from unbraid.storage.atomic import atomically

TEMPLATE = PIPELINE / "workflow" / "own_prompts.yaml"
VERIFIERS = ("verifier.answers", "verifier.function", "verifier.scores")
FILES = ("prompts", "responses")
NOT_STORED = "The new definitions of axes are not stored. Give them again with the next command."


@dataclass(frozen=True)
class Request:
    """What a command or a call asks for. The `settings` win over the `overlays`, and both win
    over what the folder has."""

    out: Path
    trains: bool
    sources: Mapping[str, Any] = field(default_factory=dict)  # under "prompts" or "responses"
    overlays: Sequence[Path | Mapping[str, Any]] = ()
    settings: Sequence[tuple[str, Any]] = ()
    overwrites: bool = False  # whether other data may replace a finished run's

    @property
    def folder(self) -> Path:
        return Path(os.path.expanduser(self.out)).absolute()  # noqa: PTH111 (it never raises)

    def needs_a_model(self) -> bool:
        with naming_the_folder(self.folder):
            config = EditableConfig(self.folder / CONFIG if holds_a_run(self.folder) else TEMPLATE)
        config.apply(self.overlays, self.settings)
        return self.trains or config.get("base.model") not in (None, "null", "")


@contextmanager
def opened(
    request: Request, only_looks: bool = False, if_new: Mapping[str, Any] | None = None
) -> Iterator["RunFolder"]:
    """The request's folder, locked. `if_new` has settings for a folder that is yet to be made."""
    with naming_the_folder(request.folder), ExitStack() as stack:
        yield RunFolder(request, only_looks, if_new or {}, stack)


@contextmanager
def naming_the_folder(out: Path) -> Iterator[None]:
    """Turns a failure to use `out` into a message for the user."""
    try:
        yield
    except OSError as error:
        name = error.filename or out
        raise UserError(f"{name} cannot be used ({error.strerror}). Change --out.") from error


class RunFolder:
    """Made by `opened`. Nothing is written to the folder before `save`."""

    def __init__(
        self, request: Request, only_looks: bool, if_new: Mapping[str, Any], stack: ExitStack
    ) -> None:
        self._request, self._stack, self.path = request, stack, request.folder
        self.scratch = Path(stack.enter_context(TemporaryDirectory()))
        given = {name: each for name, each in request.sources.items() if each is not None}
        files = {name: as_a_file(each, self.scratch) for name, each in given.items()}
        if any(each.resolve() == self.path.resolve() for each in files.values()):
            raise UserError(f"{self.path} holds the input. Give --out a folder of its own.")
        self.exists = holds_a_run(self.path)
        if self.exists and not only_looks:
            stack.enter_context(only_launch(self.path))
        self._config_before = (self.path / CONFIG).read_bytes() if self.exists else None
        self.config = EditableConfig(self.path / CONFIG if self.exists else TEMPLATE)
        defined = self.config.get("define")  # which has not been validated yet
        self._defined_before = dict(defined) if isinstance(defined, dict) else {}
        self._apply_request(files, if_new)
        if self.exists:
            self._keep_finished_work()

    @property
    def new_definitions(self) -> dict[str, str]:
        """What the request adds under `define`, or changes there."""
        defined = self.config.get("define") or {}
        return {name: e for name, e in defined.items() if self._defined_before.get(name) != e}

    def save(self) -> None:
        """Writes the config and the copy of the input."""
        try_patterns(self.new_definitions, self.path)
        if not self.exists:
            self._stack.enter_context(only_launch(self.path))
            if (self.path / CONFIG).exists():
                raise still_going(self.path)
        self.use_copies(writes=True)
        self.config.save(self.path / CONFIG)
        # Names from another run's config are for that run's axes, and must fit the new ones.
        for overlay in (each for each in self._request.overlays if isinstance(each, Path)):
            memo = overlay.parent / NAMED_AXES
            if memo.is_file() and not (self.path / NAMED_AXES).exists():
                with atomically(self.path / NAMED_AXES) as partial:
                    shutil.copyfile(memo, partial)

    def withhold_new_definitions(self) -> None:
        """Puts the earlier `define` in the saved config, so that the next command can work."""
        if self.new_definitions:
            stored = EditableConfig(self.path / CONFIG)
            stored.put(["define"], self._defined_before)
            stored.save(self.path / CONFIG)

    def restore_config(self) -> bool:
        """Puts back the settings from before `save`, and says whether there were any."""
        if self._config_before:
            with atomically(self.path / CONFIG) as partial:
                partial.write_bytes(self._config_before)
        return bool(self._config_before)

    def use_copies(self, writes: bool) -> None:
        """Points the config to the folder's copy of the input, which it `writes` if need be."""
        for name in FILES:
            source = Path(self.config.get(f"{name}.file") or "")
            if source.is_absolute():
                copy = place_of_copy(source, self.path)
                # An untouched copy keeps its date, and so nothing reruns.
                if not is_a_copy(source, copy):
                    if not writes:
                        continue
                    write_copy(source, copy)
                self.config.put([name, "file"], copy.relative_to(self.path).as_posix())

    def _apply_request(self, files: Mapping[str, Path], if_new: Mapping[str, Any]) -> None:
        request, out, config = self._request, self.path, self.config
        if not self.exists:
            config.lay_over({"name": _as_a_name(out.name), **if_new})
        # `discover` leaves what a folder has trained, and the report on that.
        if not (request.trains or (out / "models").exists()):
            config.set("run", [])
        elif config.get("run") == []:
            config.set("run", read_settings_file(TEMPLATE)["run"])
        if not request.trains:
            config.set("discover.in_a_run", True)
        given = [(f"{e}.file", str(files[e]) if e in files else None) for e in FILES if files]
        named = [(key, each) for key, each in request.settings if key in VERIFIERS and each]
        if (
            config.get("verifier.passing_score") is not None
            and any(map(config.get, VERIFIERS))
            and any(config.get(key) != each for key, each in named)
        ):
            config.set("verifier.passing_score", None)  # it was meant for the scores before
        config.apply(request.overlays, [*given, *request.settings])

    def check_has_inputs(self) -> None:
        get = self.config.get
        if not get("base.model") and (get("run") or get("prompts.file")):
            raise UserError("A new run needs --model.")
        if not any(get(f"{name}.file") for name in FILES):
            raise UserError("A new run needs --prompts, or a file of responses.")

    def _has_grown_into(self, source: Path) -> bool:
        """Whether a comparison goes on with more of its table, or a half-written line is whole."""
        if self._request.needs_a_model() or not source.exists():
            return False
        ledger = Ledger.load(self.path)
        goes_on = self.config.get("compare.by") or ledger.ended_within_a_line(source)
        return bool(goes_on) and ledger.has_grown_into(source)

    def _keep_finished_work(self) -> None:
        """Refuses other data, or for a search another model, where results would be replaced.

        `unbraid run` may be given more prompts, since it keeps the samples that it has.
        """
        config, out, trains = self.config, self.path, self._request.trains
        before, changed = EditableConfig(out / CONFIG), []
        for key in (f"{name}.file" for name in FILES):
            if (new := config.get(key)) == (old := before.get(key)):
                continue
            if new and old and (out / new).exists() and is_a_copy(out / new, out / old):
                config.put(key.split("."), old)  # the same under another name
            elif key == "responses.file" and new and self._has_grown_into(out / new):
                continue
            elif key == "responses.file" or not trains:
                changed.append("other data")
        if not trains and before.get("base.model") not in (None, config.get("base.model")):
            changed.append("another model")
        if changed and not trains and (out / "models").exists():
            raise UserError(
                f"{out} holds models that were trained with {changed[0]}, and `unbraid discover` "
                "never replaces those. Give --out a new folder."
            )
        is_finished = any((out / e).exists() for e in ("axes.parquet", "samples.parquet", "models"))
        if changed and is_finished and not self._request.overwrites:
            raise UserError(
                f"{out} holds results from {changed[0]}. Give --out a new folder, or replace them "
                "with --overwrite (in Python, overwrite=True)."
            )


def _as_a_name(text: str) -> str:
    name = "".join(c if c.isascii() and c.isalnum() else "-" for c in text).strip("-")[:100]
    return name if name.lower() not in ("", "published") else "default"


def threads_of(cores: int | str | None) -> int:
    """How many cores to use, from the flag or the argument."""
    cores = None if cores is None else str(cores)
    if cores and cores != "all" and not (len(cores) < 9 and cores.isdecimal() and int(cores) > 0):
        raise UserError(f"--cores takes a number above 0, or all; got {cores!r}.")
    available = os.cpu_count() or 1
    return min(available, int(cores)) if cores and cores != "all" else available


def verifier_settings(
    answers: str | None, function: str | None, scores: Sequence[str] | None
) -> list[tuple[str, Any]]:
    """The settings for whichever of these is given. It replaces the folder's verifier."""
    one_or_several = scores[0] if scores and len(scores) == 1 else scores
    given = {"answers": answers, "function": function, "scores": one_or_several}
    return [(f"verifier.{key}", each) for key, each in given.items() if any(given.values())]
