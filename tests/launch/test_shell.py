import shlex

import pytest

from debugtrt.launch.shell import command


def test_a_posix_shell_gets_the_words_back():
    words = ["debugtrt", "why", "it's $HOME", "a;b"]
    assert shlex.split(command(*words, platform="linux")) == words


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        ("C:\\runs\\out", "C:\\runs\\out"),
        ("C:\\my runs\\", '"C:\\my runs\\\\"'),
        ("R&D", '"R&D"'),
        ("it's", '"it\'s"'),
        ('ops={"a"}', '"ops={""a""}"'),
        ("", '""'),
    ],
)
def test_windows_gets_double_quotes(word, quoted):
    assert command("debugtrt", word, platform="win32") == f"debugtrt {quoted}"
