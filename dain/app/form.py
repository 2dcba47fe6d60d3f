"""The page's options, which are the flags of `dain interpolate`. The command line's own parser reads them."""

import argparse
import re
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

from dain.errors import InputError
from dain.options import Options, Settings, check_options

# By flag, without its dashes. A switch is True, and a flag that may be repeated has one value on each line.
Choices = Mapping[str, str | bool]
Keywords = dict[str, Any]  # Of `interpolate_video`.


@dataclass(frozen=True)
class Field:
    name: str
    group: str
    help: str
    kind: Literal["switch", "menu", "lines", "text"]
    choices: list[str]


def _field(action: argparse.Action, group: str) -> Field:
    kind: Any = "text"
    if action.nargs == 0:
        kind = "switch"
    elif action.choices:
        kind = "menu"
    elif isinstance(action.default, list):
        kind = "lines"
    return Field(
        action.option_strings[-1].removeprefix("--"), group, action.help or "", kind, list(action.choices or ())
    )


def _suits_the_app(action: argparse.Action) -> bool:
    """The app has no pipes or cameras, and no use for the original DAIN's spellings, such as --time_step."""
    is_ours = re.fullmatch(r"--[a-z0-9-]+", action.option_strings[-1])
    return bool(is_ours) and not re.search(r"pipe|camera|-o -", action.help or "")


class Form:
    """Has each flag in a named group of `parser`. The others name inputs and outputs, which the app does itself."""

    def __init__(self, parser: argparse.ArgumentParser, keywords_of: Callable[[argparse.Namespace], Keywords]) -> None:
        self._parser, self._keywords_of = parser, keywords_of
        fields = (
            _field(action, group.title or "")
            for group in parser._action_groups
            if group not in (parser._positionals, parser._optionals)
            for action in group._group_actions
            if _suits_the_app(action)
        )
        self.fields = {field.name: field for field in fields}

    def keywords(self, choices: Choices) -> Keywords:
        return self._keywords_of(self._parser.parse_args(self._arguments(choices)))

    def combined(self, shared: Choices, own: Choices) -> Choices:
        """A clip's own options replace the shared ones, and any that they exclude, as --seconds excludes --slow."""
        if not own or not self._accepts(own):
            return {**shared, **own}

        def is_excluded(name: str) -> bool:
            return self._accepts({name: shared[name]}) and not self._accepts({name: shared[name], **own})

        return {**{name: value for name, value in shared.items() if not is_excluded(name)}, **own}

    def command_line(self, inputs: Sequence[str], output: str, choices: Choices) -> str:
        """For the user to copy. On Windows it is quoted for PowerShell."""
        words = ["dain", "interpolate", *inputs, *self._arguments(choices), "-o", output]
        return " ".join(map(_for_powershell, words)) if sys.platform == "win32" else shlex.join(words)

    def _accepts(self, choices: Choices) -> bool:
        try:
            settings_of(self.keywords(choices))
        except InputError:
            return False
        return True

    def _arguments(self, choices: Choices) -> list[str]:
        arguments = []
        for name, value in choices.items():
            field = self.fields.get(name)
            if field is None or not isinstance(value, bool if field.kind == "switch" else str):
                raise InputError(f"the app has no option {name} that takes {value!r}")
            if isinstance(value, bool):
                arguments += [f"--{name}"] * value
                continue
            for text in filter(None, map(str.strip, value.splitlines() if field.kind == "lines" else [value])):
                arguments += [f"--{name}={text}"] if text.startswith("-") else [f"--{name}", text]
        return arguments


def settings_of(keywords: Keywords) -> Settings:
    """Raises InputError for options that no job would take."""
    return check_options(cast(Options, {name: keywords[name] for name in Options.__annotations__ if name in keywords}))


def _for_powershell(word: str) -> str:
    quotes = "['\u2018-\u201b]"  # It takes curly quotes for straight ones. Doubling escapes either.
    return word if re.fullmatch(r"[\w:\\/.=-]+", word) else "'" + re.sub(quotes, r"\g<0>\g<0>", word) + "'"
