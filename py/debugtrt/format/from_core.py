"""The plain data and text that the fork defines, and that recordings share with it."""

from ..core import partition_text
from ..core.explanation import (
    code_row,
    failure_headline,
    failure_rows,
    layout,
    row_lines,
)
from ..core.naming import branch_key
from ..core.partitions import Fallback, percent
from ..core.source_lines import SourceLine
from ..core.text import printable
from . import layer_metadata
from .names import is_engine, is_segment
from .node_versions import SLOT, differences
from .partition_report import PartitionReport

__all__ = [
    "SLOT",
    "Fallback",
    "PartitionReport",
    "SourceLine",
    "branch_key",
    "code_row",
    "differences",
    "failure_headline",
    "failure_rows",
    "is_engine",
    "is_segment",
    "layer_metadata",
    "layout",
    "partition_text",
    "percent",
    "printable",
    "row_lines",
]
