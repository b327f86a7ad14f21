"""Stand-in identifiers for the column names that Python can't read inside a formula.

Formulaic evaluates a call as Python, where `a.b` is an attribute, `lambda` is a keyword and a
column named `C` hides the function. Such names reach it as aliases, and come back as they were.
"""

import builtins
import keyword
import re
import unicodedata

from formulaic.transforms import TRANSFORMS

_CONTRASTS = ("Treatment", "Poly", "Sum", "Helmert", "Diff")
_OPERATORS = ("and", "or", "not", "in", "is", "if", "else", "for", "True", "False", "None")
_TYPES = ("int", "float", "str", "bool")
BUILT_IN = frozenset({"np", "contr", *_CONTRASTS, *_TYPES})  # unless aliased, these aren't columns
_TAKEN = frozenset({*keyword.kwlist, *TRANSFORMS, *BUILT_IN, "sqrt", "abs", "ns", "groups"})
FUNCTIONS = frozenset({*TRANSFORMS, "sqrt", "ns", "groups", *dir(builtins)})
_ACCESSOR = re.compile(r"\.(str|cat|values)\b.*")  # of a pandas Series
_ALIAS = re.compile(r"_0x((?:[0-9a-f]{2})+)_")
_TOKEN = re.compile(
    r"""
    Q\((?P<quote>['"])(?P<looked_up>.+?)(?P=quote)\)
    | '[^']*' | "[^"]*"
    | `(?P<quoted>[^`]+)`
    | (?<![\w.)\]'"]) (?:
        (?:\d+\.?\d*|\.\d+) (?:[eE][-+]?\d+)? (?![\w.])
        | (?P<bare>\.*\w[\w.]*) (?P<after>\(|\s*=(?!=))?
    )
    """,
    re.VERBOSE,
)


def alias(name: str) -> str:
    """`name` itself, if Python would read it as it stands."""
    is_plain = name.isidentifier() and unicodedata.is_normalized("NFKC", name)
    return name if is_plain and name not in _TAKEN else f"_0x{name.encode().hex()}_"


def with_aliases(formula: str) -> str:
    return _TOKEN.sub(_aliased_token, formula)


def restore(text: str) -> str:
    """Put the names back. Inside a call, those that need backticks get them."""

    def name_of(match: re.Match[str]) -> str:
        name, before = bytes.fromhex(match[1]).decode(), text[: match.start()]
        in_call = _is_open(before) and not before.endswith(("'", '"'))
        return f"`{name}`" if in_call and not re.fullmatch(r"[\w.]+", name) else name

    return _ALIAS.sub(name_of, text)


def _aliased_token(match: re.Match[str]) -> str:
    if match["looked_up"]:
        return f"Q('{alias(match['looked_up'])}')"
    if match["quoted"]:
        return alias(match["quoted"])
    word, after = match["bare"], match["after"] or ""
    if not word or after.endswith("=") or _is_syntax(word, match.string[: match.start()]):
        return match[0]
    name = word.rpartition(".")[0] if after else word  # what is called is a function or a method
    if after or ".cat.codes" in word:
        name = _ACCESSOR.sub("", name)
    return alias(name) + match[0].removeprefix(name) if name else match[0]


def _is_syntax(word: str, before: str) -> bool:
    """Whether, in this place, the word belongs to Python or formulaic and is no column's name."""
    if word in _CONTRASTS:
        return before.rstrip().endswith((",", "contrasts="))
    if word in _TYPES:
        return before.endswith(("astype(", "dtype="))
    if word in _OPERATORS:
        return _is_open(before) or before.endswith("%")
    return word.startswith(("np.", "contr."))


def _is_open(before: str) -> bool:
    return before.count("(") + before.count("{") > before.count(")") + before.count("}")
