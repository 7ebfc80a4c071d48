"""Apply the edit table to Torch-TensorRT's source. Needs no torch."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from .edits import Drop, Edit, Place, Release
from .source import NoFit, Source
from .table import FEATURES, IMPORTS, NEWEST, OLDEST, Feature

SUPPORTED = "{}.{} to {}.{}".format(*OLDEST, *NEWEST)


class PatchError(Exception):
    """The patch can't be applied. Nothing was changed."""


@dataclass(frozen=True)
class Outcome:
    feature: Feature
    edit: Edit
    place: Place
    problem: str | None  # why it does not fit
    required: bool

    @property
    def state(self) -> str:
        if self.problem is None:
            return "fits"
        return "does not fit" if self.required else "not needed"


@dataclass
class Rewrite:
    version: str
    sources: dict[str, Source] = field(default_factory=dict)
    outcomes: list[Outcome] = field(default_factory=list)

    def applied(self) -> Iterator[Outcome]:
        return (outcome for outcome in self.outcomes if outcome.problem is None)

    def check(self) -> None:
        misfits = [o for o in self.outcomes if o.problem and o.required]
        if misfits:
            first = misfits[0]
            others = f" Nor do {len(misfits) - 1} more edits." if misfits[1:] else ""
            raise PatchError(
                f"The edit {first.edit} does not fit {first.place} of Torch-TensorRT "
                f"{self.version}: {first.problem}.{others} Nothing was changed. "
                f"Install a supported release, {SUPPORTED}."
            )

    def imports(self) -> dict[str, dict[str, str]]:
        """For each edited file: the names that its edits use, and their modules."""
        needed: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for outcome in self.applied():
            file = outcome.place.file
            own = "torch_tensorrt." + file.removesuffix(".py").replace("/", ".")
            for name in re.findall(r'(?<![\w."])\w+', outcome.edit.new_code()):
                if IMPORTS.get(name, own) != own:
                    needed[file][name] = IMPORTS[name]
        return needed


def release_of(version: str) -> Release:
    found = re.match(r"(\d+)\.(\d+)", version)
    if found is None:
        return OLDEST
    major, minor = int(found[1]), int(found[2])
    # A development version has the features of the release before it, and maybe more.
    early = re.match(r"\d+\.\d+\.0(a|\.dev)", version) is not None
    return major, minor - early


def rewrite(
    read: Callable[[str], str | None],
    version: str,
    features: Sequence[Feature] = FEATURES,
    tidy: bool = True,
) -> Rewrite:
    """Fit `features` to the files that `read` gives by their path under torch_tensorrt/.

    Without `tidy`, what the patch supersedes is not dropped: in memory it does no harm.
    """
    result = Rewrite(version)
    release = release_of(version)
    for feature in features:
        for edit in feature.edits:
            for place in edit.places if tidy or not isinstance(edit, Drop) else ():
                problem = None
                try:
                    source = _source(result.sources, place.file, read)
                    edit.apply(source, source.body(place.qualname))
                except NoFit as error:
                    problem = str(error)
                required = release >= edit.since
                result.outcomes.append(Outcome(feature, edit, place, problem, required))
    edited = {outcome.place.file for outcome in result.applied()}
    result.sources = {path: s for path, s in result.sources.items() if path in edited}
    return result


def _source(
    sources: dict[str, Source], path: str, read: Callable[[str], str | None]
) -> Source:
    if path not in sources:
        text = read(path)
        if text is None:
            raise NoFit("there is no such file")
        sources[path] = Source(path, text)
    return sources[path]
