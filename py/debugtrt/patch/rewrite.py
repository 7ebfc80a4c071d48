"""Apply the edit table to Torch-TensorRT's source. Needs no torch."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .edits import Place, Release, SourceEdit
from .fork_modules import missing_definitions
from .installed import Package
from .source import NoFit, SourceFile
from .table import FEATURES, IMPORTS, NEWEST, OLDEST, Feature

SUPPORTED = "{}.{} to {}.{}".format(*OLDEST, *NEWEST)


class PatchError(Exception):
    """The patch can't be applied. Nothing was changed."""


@dataclass(frozen=True)
class Fit:
    feature: Feature
    edit: SourceEdit
    place: Place
    problem: str | None  # why it does not fit
    expected: bool  # whether this release ought to have the place

    @property
    def state(self) -> str:
        if self.problem is None:
            return "fits"
        if not self.expected:
            return "not needed"
        return "left out" if self.edit.optional else "does not fit"


@dataclass
class Rewrite:
    package: Package
    version: str
    is_live: bool
    built_in: Sequence[Feature] = ()
    sources: dict[str, SourceFile] = field(default_factory=dict)
    fits: list[Fit] = field(default_factory=list)

    def source(self, path: str) -> SourceFile:
        if path not in self.sources:
            text = self.package.read(path)
            if text is None:
                raise NoFit("there is no such file")
            self.sources[path] = SourceFile(path, text, self.is_live)
        return self.sources[path]

    def applied(self) -> Iterator[Fit]:
        return (fit for fit in self.fits if fit.problem is None)

    def left_out(self) -> list[Fit]:
        return [fit for fit in self.fits if fit.state == "left out"]

    def check(self) -> None:
        misfits = [fit for fit in self.fits if fit.state == "does not fit"]
        if misfits:
            first = misfits[0]
            others = f" Nor do {len(misfits) - 1} more edits." if misfits[1:] else ""
            raise PatchError(
                f"The edit {first.edit}, of the feature {first.feature.name}, "
                f"does not fit {first.place} of Torch-TensorRT "
                f"{self.version}: {first.problem}.{others} Nothing was changed. "
                f"Install a supported release, {SUPPORTED}."
            )

    def imports(self) -> dict[str, dict[str, str]]:
        """For each edited file: the names that its edits use, and their modules."""
        needed: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for fit in self.applied():
            file = fit.place.file
            own = module_name(file)
            for name in re.findall(r'(?<![\w."])\w+', fit.edit.new_code()):
                if IMPORTS.get(name, own) != own:
                    needed[file][name] = IMPORTS[name]
        return needed


def release_of(version: str) -> Release:
    found = re.match(r"(\d+)\.(\d+)", version)
    if found is None:
        return OLDEST
    major, minor = int(found[1]), int(found[2])
    # A development version is only sure to have the features of the release before it.
    early = re.match(r"\d+\.\d+\.0(a|\.dev)", version) is not None
    return major, minor - early


def module_name(path: str) -> str:
    return "torch_tensorrt." + path.removesuffix(".py").replace("/", ".")


def built_in_features(package: Package) -> list[Feature]:
    """The features whose modules `package` has.

    Raises PatchError, naming the feature, if those modules lack something that ours define.
    """
    found = []
    for feature in FEATURES:
        texts = {name: package.fork_module(name) for name in feature.modules}
        if not any(texts.values()):
            continue
        for name, text in texts.items():
            if missing := missing_definitions(name, text or ""):
                raise PatchError(
                    f"This Torch-TensorRT has another version of the feature {feature.name} "
                    f"built in: its {name}.py lacks {missing[0]}. Nothing was changed. Install "
                    "a stock Torch-TensorRT, or make the fork again with `debugtrt patch`."
                )
        found.append(feature)
    return found


def rewrite(
    package: Package, features: Sequence[Feature] = FEATURES, is_live: bool = False
) -> Rewrite:
    """Fit those of `features` that `package` lacks. Raises as `built_in_features` does."""
    result = Rewrite(package, package.version, is_live, built_in_features(package))
    release = release_of(result.version)
    for feature in (f for f in features if f not in result.built_in):
        for edit in feature.edits:
            for place in edit.places:
                problem = None
                try:
                    source = result.source(place.file)
                    edit.apply(source, source.body(place.qualname))
                except NoFit as error:
                    problem = str(error)
                expected = release >= edit.since
                result.fits.append(Fit(feature, edit, place, problem, expected))
    return result
