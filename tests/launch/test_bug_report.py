import support  # noqa: F401  (imports Torch-TensorRT, whose versions the report gives)
from debugtrt.launch.reduce.outcome import failure
from debugtrt.launch.reduce.output import bug_report
from debugtrt.launch.reduce.script import Script


def test_a_message_stays_inside_its_block_and_steers_no_terminal():
    message = "no\x1b[2J\r# forged\n```\n## forged\u2028<script>"
    failed = failure("TypeError", message, "conversion")
    script = Script("pass", {}, {})
    lines = bug_report(failed, script, 1, 2).split("\n")
    assert all(line.isprintable() for line in lines)
    assert [line[:4] for line in lines if "forged" in line] == ["    "] * 2
