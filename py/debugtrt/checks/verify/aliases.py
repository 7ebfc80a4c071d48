"""Outputs that a stage made share memory with an input or a constant."""

from __future__ import annotations

from ...format.findings import Finding
from ...graphs.node_facts import about_node
from .findings import finding, skipping, title
from .graph_run import GraphRun, StageEvidence


class AliasWatch:
    """Tracks new aliases. A later pass may repair one, so call `lasting` only at the end."""

    def __init__(self, first: GraphRun) -> None:
        # Counted from the last output, since leading ones may turn out to be updates.
        self._at_first = dict(enumerate(reversed(first.aliases)))
        self._suspects: dict[int, Finding] = {}

    def note(self, evidence: StageEvidence) -> None:
        old, new, info = evidence.previous, evidence.current, evidence.info
        for index, (before, now) in enumerate(
            zip(old.aliases, new.aliases, strict=False)
        ):
            if now and not before:
                node = old.node_for(index)
                original = evidence.reference.node_for(index)
                at = about_node(node, original)
                message = (
                    f"{title(info)} made output {index}, {at}, share memory "
                    f"with {now}: a caller who edits the result in place edits that too."
                )
                found = finding("alias", info, message, at=at, remedy=skipping(info))
                self._suspects[index] = found

    def lasting(self, last: GraphRun | None) -> list[Finding]:
        """The aliases that `last` still has, each reported once.

        `last` is None if it did not run.
        """
        suspects, self._suspects = self._suspects, {}
        now = last.aliases if last else []
        return [
            found
            for index, found in suspects.items()
            if index < len(now)
            and now[index]
            and not self._at_first.get(len(now) - 1 - index)
        ]
