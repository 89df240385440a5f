"""Finds an engine's options in a command line, however it is wrapped."""

import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby, pairwise
from typing import NamedTuple

from cpuinfer.cli.importing.conversion import CannotImport, Conversion

# Linux takes no longer argument, and shlex's time grows with the square of a word's length.
_LONGEST_COMMAND = 128 * 2**10
_FLAG = re.compile(r"--?[A-Za-z]")
_SHELL = re.compile(r"(.*/)?(ba|da|a|z)?sh")
_SHELL_OPERATOR = re.compile(r"[;&|<>()\n]+|\d?>\S*")
_TRUTHS = {
    **dict.fromkeys(("true", "1", "on", "yes", "enabled"), True),
    **dict.fromkeys(("false", "0", "off", "no", "disabled"), False),
}

Takes = Callable[[list[str]], object]
"""Tells whether a flag takes these values."""


class Option(NamedTuple):
    flag: str
    """Empty for the words before the first flag."""
    values: list[str]
    written: str
    """The flag or the variable, as the user knows it."""

    @property
    def value(self) -> str:
        return next(iter(self.values), "")

    @property
    def opposite(self) -> str:
        return self.flag.replace("--no-", "--") if self.flag.startswith("--no-") else f"--no{self.flag[1:]}"

    def as_switch(self) -> "Option":
        """Turns `--flag true` into `--flag`, and `--flag false` into `--no-flag`."""
        if (truth := _TRUTHS.get(self.value.lower())) is None:
            return self
        return Option(self.flag if truth else self.opposite, [], self.written)


def matching(pattern: str) -> Takes:
    return lambda values: re.fullmatch(pattern, "\0".join(values), re.ASCII)


def json_of(kind: type) -> Takes:
    def takes(values: list[str]) -> bool:
        try:
            return len(values) == 1 and isinstance(json.loads(values[0]), kind)
        except (ValueError, RecursionError):
            return False

    return takes


NOTHING = matching("")
COUNT = matching(r"\d{1,7}")
INTEGER = matching(r"-1|\d{1,9}")
NUMBER = matching(r"-?(\d{1,9}(\.\d{0,9})?|\.\d{1,9})")
TEXT = matching(r"(?!\$)[^\0]+")
OBJECT = json_of(dict)


def taking(takes: Takes, flags: str) -> dict[str, Takes]:
    """Returns a part of a table of flags."""
    return dict.fromkeys(flags.split(), takes)


def can_carry(conversion: Conversion, option: Option, takes: Takes | None) -> bool:
    """True if the engine is sure to start with the option. Otherwise it notes why the option is dropped."""
    if any(value.startswith(("/", "./")) for value in option.values):
        conversion.drop(option.written, "it names a file. Mount that with pod.volumes, and add it to engine.extraArgs")
    elif takes is None:
        conversion.drop(option.written, "it is not known to work here. If the image has it, add it to engine.extraArgs")
    elif not takes(option.values):
        conversion.drop(option.written, "the engine does not take its value" if option.values else "it has no value")
    else:
        return all(conversion.accepts(option.written, value) for value in option.values)
    return False


def split(line: str, *, script: bool = False) -> list[str]:
    """Splits a command line as a shell would, with each operator a word of its own. In a script, a newline is one."""
    if len(line) > _LONGEST_COMMAND:
        raise CannotImport(f"The command line is longer than {_LONGEST_COMMAND // 2**10} KiB. Shorten it.")
    lexer = shlex.shlex(line.replace("\\\n", " "), posix=True, punctuation_chars=";&|\n" if script else ";&|")
    lexer.whitespace, lexer.whitespace_split = " \t\r" if script else " \t\r\n", True
    try:
        words = list(lexer)
    except ValueError as error:
        raise CannotImport(f"The command line cannot be read: {error}.") from None
    # A line that starts with a flag has only lost the backslash before it.
    return [word for word, following in pairwise([*words, ""]) if word != "\n" or not _FLAG.match(following)]


def options(
    conversion: Conversion, words: list[str], program: re.Pattern[str], spellings: Mapping[str, str] = {}
) -> Iterator[Option]:
    """Returns the options that follow `program`, or all if the image starts it. `spellings` renames flags."""
    parts = groupby(_unwrapped(words), lambda word: bool(_SHELL_OPERATOR.fullmatch(word)))
    commands = [list(command) for is_operator, command in parts if not is_operator] or [[]]
    starting = [command for command in commands if command[:1] != ["echo"] and _after(program, command)]
    command = max(starting or commands, key=len)
    start = _after(program, command)
    launcher = [word for word in command[: max(0, start - 1)] if word not in ("exec", "-m", "-u")]
    if len(commands) > 1 or len(launcher) > 1:
        conversion.drop(f"the script around {conversion.engine}", f"the operator starts {conversion.engine} itself")

    option = Option("", [], "")
    for word in filter(None, command[start:]):
        if _FLAG.match(word):
            yield option
            written, *values = filter(None, re.split(r"[= ]", word, maxsplit=1))
            name, dot, key = written.partition(".")
            flag = name.replace("_", "-") + dot + key
            option = Option(spellings.get(flag, flag), values, written)
        else:
            option.values.append(word)
    yield option


def _after(program: re.Pattern[str], command: list[str]) -> int:
    """Returns the index of the program's first argument, or 0. Only Python's -m has a program as its value."""
    for index, (before, word) in enumerate(pairwise(["", *command]), 1):
        if program.fullmatch(word) and (before == "-m" or not _FLAG.match(before)):
            return index
    return 0


def _unwrapped(words: list[str]) -> list[str]:
    """Opens a shell's script, and any word that holds several."""
    if words and not _FLAG.match(words[0]) and len(words[0].split()) > 1:
        words = [*split(words[0]), *words[1:]]
    for index, (flag, script) in enumerate(pairwise(words[:5])):
        # With no shell before it, the shell is the image's entry point.
        in_shell = any(map(_SHELL.fullmatch, words[:index])) if index else len(script.split()) > 1
        if in_shell and re.fullmatch(r"-[a-z]*c", flag):
            return split(script, script=True)
    several = re.compile(r"[\w./=-]+\s(.*\s)?--?[a-z]", re.DOTALL)
    return [part for word in words for part in (split(word) if several.match(word) else [word])]
