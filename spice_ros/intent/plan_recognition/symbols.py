"""Grammar symbols. A symbol is a semantic frame whose fillers may be variables, such as `?cup`.

The prefix `!` marks a terminal, which is an observed action. The prefix `_` marks a hidden
nonterminal, which is omitted from parse trees.
"""

from functools import lru_cache

from spice_ros.intent.semantic_frames import UNBOUND, SemanticFrame

Symbol = SemanticFrame
START = Symbol("START")


def is_variable(filler: str) -> bool:
    return filler[0] == "?"


def is_terminal(symbol: Symbol) -> bool:
    return symbol.action[0] == "!"


def is_hidden(symbol: Symbol) -> bool:
    return symbol.action[0] == "_" or symbol.action == START.action


def strip_terminal_mark(symbol: Symbol) -> SemanticFrame:
    return SemanticFrame(symbol.action.lstrip("!"), symbol.roles)


def get_list_name(variable: str) -> str:
    """Return the filler list that `variable` is sampled from: `?cup` for `?cup'` and `?cup@0`."""
    return variable.partition("@")[0].rstrip("'")


def make_call(symbol: Symbol) -> Symbol:
    """Rename the variables by position, so that those of the called rule cannot capture them."""
    names: dict[str, str] = {}
    for filler in filter(is_variable, symbol.fillers):
        names.setdefault(filler, f"{get_list_name(filler)}@{len(names)}")
    return symbol.substitute(names)


@lru_cache(maxsize=16384)
def unbind_variables(symbol: Symbol) -> SemanticFrame:
    return symbol.substitute(dict.fromkeys(filter(is_variable, symbol.fillers), UNBOUND))
