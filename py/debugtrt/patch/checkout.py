"""Apply the patch to a git checkout, as a new branch.

The commits are written with git's plumbing and an index of their own. The branch appears in
one last step, and the user's branch, index and files are never touched.
"""

from __future__ import annotations

import functools
import os
import subprocess
import tempfile
from pathlib import Path

from .fork import Files, unified_diff
from .installed import Package
from .rewrite import PatchError
from .series import PACKAGE_FOLDER, Commit, commits, descriptions


class Checkout(Package):
    """The files as they are in HEAD."""

    def __init__(self, root: Path, must_be_clean: bool = True) -> None:
        self.root = root
        self.file = functools.cache(self._file)
        top = self.git("rev-parse", "--show-toplevel", check=False)
        if (
            not top
            or not root.samefile(top.strip())
            or self.read("__init__.py") is None
        ):
            raise PatchError(
                f"{root} is not the top of a git checkout of pytorch/TensorRT: "
                f"{PACKAGE_FOLDER} is not committed there. Give the folder that you cloned."
            )
        if must_be_clean and self.git("status", "--porcelain"):
            raise PatchError(
                f"{root} has uncommitted changes. Commit or stash them first."
            )

    def git(
        self, *arguments: str, text: str = "", check: bool = True, **env: str
    ) -> str:
        """What git prints; without `check`, "" if it fails."""
        try:
            done = subprocess.run(
                ["git", "--no-optional-locks", "-C", str(self.root), *arguments],
                input=text.encode(),
                capture_output=True,
                env={**os.environ, **env},
            )
        except FileNotFoundError:
            raise PatchError(
                "git is not installed. Install it, or patch a wheel."
            ) from None
        if done.returncode and check:
            reason = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
            raise PatchError(
                f"git {arguments[0]} failed: {''.join(reason)}. No branch was made."
            )
        return "" if done.returncode else done.stdout.decode(errors="surrogateescape")

    def lines_added(self, commit: str) -> int:
        rows = self.git("diff", "--numstat", f"{commit}~", commit, "--", PACKAGE_FOLDER)
        return sum(int(row.split()[0]) for row in rows.splitlines())

    def _file(self, path: str) -> str | None:
        if path not in self._modes:
            return None
        return self.git("cat-file", "blob", f"HEAD:{path}")

    @functools.cached_property
    def _modes(self) -> dict[str, str]:
        rows = self.git("ls-tree", "-rz", "HEAD", check=False).split("\0")
        return {row.partition("\t")[2]: row.partition(" ")[0] for row in rows}

    def mode_of(self, path: str) -> str:
        return self._modes.get(path, "100644")

    def read(self, path: str) -> str | None:
        return self.file(f"{PACKAGE_FOLDER}/{path}")

    def files_with(self, word: str) -> list[str]:
        pattern = f"{PACKAGE_FOLDER}/*.py"
        found = self.git("grep", "-lzF", word, "HEAD", "--", pattern, check=False)
        paths = filter(None, found.split("\0"))
        return [path.removeprefix(f"HEAD:{PACKAGE_FOLDER}/") for path in paths]

    @property
    def version(self) -> str:
        return (self.file("version.txt") or super().version).strip()


def diff(root: Path) -> str:
    checkout = Checkout(root)
    *_, last = commits(checkout, checkout.file)
    return unified_diff(last.files, checkout.file)


def patch(root: Path, branch: str, folder: Path | None = None) -> list[Path]:
    """Make `branch`, and return the paths of the pull requests' texts. Raises PatchError."""
    checkout = Checkout(root)
    git, ref = checkout.git, f"refs/heads/{branch}"
    if not git("check-ref-format", "--normalize", ref, check=False):
        raise PatchError(f"{branch!r} can't be a branch's name. Choose another.")
    if not checkout.is_fork and git(
        "rev-parse", "--verify", "--quiet", ref, check=False
    ):
        raise PatchError(f"The branch {branch} exists. Name another with --branch.")
    if not git("var", "GIT_COMMITTER_IDENT", check=False):
        raise PatchError("git does not know who you are. Set user.name and user.email.")
    series = list(commits(checkout, checkout.file))
    heads = [git("rev-parse", "HEAD").strip()]
    with tempfile.TemporaryDirectory() as scratch:
        index = str(Path(scratch, "index"))
        git("read-tree", heads[0], GIT_INDEX_FILE=index)
        written: Files = {}
        for commit in series:
            new = {
                p: text
                for p, text in commit.files.items()
                if written.get(p, "") != text
            }
            heads.append(
                _write_commit(checkout, Commit(commit.message, new), heads[-1], index)
            )
            written = commit.files

    folder = folder or Path(git("rev-parse", "--absolute-git-dir").strip())
    added = [checkout.lines_added(head) for head in heads[1:]]
    texts = {
        folder / f"{branch.replace('/', '-')}-{name}.md": text
        for name, text in descriptions(series, added, branch, checkout.file).items()
    }
    for file, text in texts.items():
        if file.exists() and file.read_text(encoding="utf-8") != text:
            raise PatchError(f"{file} exists. Move it away, or choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for file, text in texts.items():
        file.write_text(text, encoding="utf-8")
    git("update-ref", ref, heads[-1], "")
    return list(texts)


def _write_commit(checkout: Checkout, commit: Commit, parent: str, index: str) -> str:
    git, entries = checkout.git, []
    for path, text in commit.files.items():
        if text is None:  # mode 0 takes the file out of the index
            entries.append(f"0 {'0' * len(parent)}\t{path}\n")
            continue
        mode = checkout.mode_of(path)
        blob = git("hash-object", "-w", "--stdin", text=text).strip()
        entries.append(f"{mode} {blob}\t{path}\n")
    git("update-index", "--index-info", text="".join(entries), GIT_INDEX_FILE=index)
    tree = git("write-tree", GIT_INDEX_FILE=index).strip()
    return git("commit-tree", tree, "-p", parent, text=commit.message).strip()
