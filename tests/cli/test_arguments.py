from pathlib import Path

import pytest

from debugtrt.cli import main

SAMPLE = str(Path(__file__).parents[1] / "samples/format_1")


@pytest.mark.parametrize(
    "words", [["why", "topk"], ["show", "0"], ["diff", "0", "1"], ["stages"]]
)
def test_flags_may_stand_anywhere(words, capsys):
    name, *positional = words[0], SAMPLE, *words[1:]
    answers = set()
    for place in range(len(positional) + 1):
        flags = ["--compile", "1", "--json"]
        assert main([name, *positional[:place], *flags, *positional[place:]]) == 0
        answers.add(capsys.readouterr().out)
    assert len(answers) == 1


def test_a_word_too_many_is_still_refused(capsys):
    with pytest.raises(SystemExit):
        main(["why", SAMPLE, "--json", "a", "b"])
    assert "unrecognized arguments: b" in capsys.readouterr().err
