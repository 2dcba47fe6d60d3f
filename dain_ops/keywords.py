"""The original packages' names for arguments, beside ours."""

import functools
from collections.abc import Callable
from typing import Any

from torch import Tensor

Method = Callable[..., Tensor]


def original_names(**ours_of_theirs: str) -> Callable[[Method], Method]:
    """Lets a function take each of these keywords in place of the parameter that it names."""

    def decorate(function: Method) -> Method:
        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Tensor:
            for theirs, ours in ours_of_theirs.items():
                if theirs in keywords:
                    if ours in keywords:
                        raise TypeError(f"{theirs} is another name for {ours}; give only one of them")
                    keywords[ours] = keywords.pop(theirs)
            return function(*arguments, **keywords)

        return call

    return decorate
