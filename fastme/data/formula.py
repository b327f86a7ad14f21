"""Parse a formula, find its variables, and refuse what wouldn't mean what it seems to."""

import ast
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import formulaic
import numpy as np
from formulaic.errors import FormulaicError
from formulaic.parser.algos import tokenize

from fastme.data.aliases import BUILT_IN, FUNCTIONS, restore, with_aliases
from fastme.data.random_terms import split_random_terms
from fastme.exceptions import InputError, suggest

MAX_COLUMNS = 500
MOST_PRODUCTS = 20_000  # that formulaic is asked to form; it then drops the repeats

_RANDOM = "For clustered rows, add a random effect in brackets: y ~ x + (1 | group)."
_FOREIGN = {
    "offset": "Name the offset's column in offset= or --offset instead.",
    "factor": "Write C(...) for a factor.",
    "as.factor": "Write C(...) for a factor.",
    "Surv": 'Put the time on the left, and write family=fastme.Cox(event="column") or '
    "--family cox --event column.",
    "cbind": 'Put the successes on the left, and write family=fastme.Logistic(trials="column").',
    **dict.fromkeys(("me", "mi"), "Write the variable alone, and describe its error in errors=."),
    "strata": 'Write family=fastme.Cox(event="column", strata="column"), or --strata column.',
    **dict.fromkeys(("cluster", "frailty"), _RANDOM),
    **dict.fromkeys(("s", "rcs", "pspline"), "For a smooth curve, write ns(x, df=4)."),
    **dict.fromkeys(("cut", "qcut", "ntile"), "Write groups(x, 4), or I(x > 140)."),
    "ifelse": "Write np.where(condition, a, b).",
    "relevel": 'Write C(group, Treatment("level")).',
}
# What brms writes after a bar on the left side.
_ADDITIONS = {
    "weights": 'Weights aren\'t supported. If they are 1 / variance, give the sds in errors={"y": '
    'fastme.Known(sd="column")}; if they count identical rows, repeat the rows.',
    **dict.fromkeys(("se", "mi"), 'Write errors={"y": fastme.Known(sd="e")}, or --sd y=e.'),
    "trials": 'Write family=fastme.Logistic(trials="column").',
    "cens": 'Write family=fastme.Gaussian(less_than="column"), or fastme.Cox(event="column").',
    "rate": "Put its log in a column, and name that in offset=.",
}


@dataclass(frozen=True)
class Factor:
    """One of the expressions whose products are the formula's terms."""

    variables: tuple[str, ...] = ()
    is_column: bool = False  # a bare name
    is_declared: bool = False  # C(name, ...)

    @property
    def is_computed(self) -> bool:
        return bool(self.variables) and not (self.is_column or self.is_declared)


@dataclass(frozen=True)
class RandomTerm:
    """(effects | by), where `effects` is formulaic's terms."""

    by: tuple[str, ...]
    effects: Any
    is_correlated: bool = True


@dataclass(frozen=True)
class Formula:
    """`left` and `right` are formulaic's terms, and `factors` is keyed by their expressions."""

    text: str
    left: Any
    right: Any
    factors: dict[str, Factor]
    random: tuple[RandomTerm, ...] = ()

    @cached_property
    def outcome(self) -> str:
        """The left side as written."""
        return restore(self.left[0].factors[0].expr)

    @cached_property
    def outcome_column(self) -> str | None:
        """The left side, if it is a column and not an expression."""
        return self.outcome if self.factors_in(self.left)[0].is_column else None

    @cached_property
    def measured_outcome(self) -> str | None:
        """The column that may have the outcome's error bar: the only one on the left side."""
        left = self.variables_in(self.left)
        return left[0] if len(left) == 1 and left[0] not in self.covariates else None

    @property
    def variables(self) -> list[str]:
        fixed = self.variables_in([*self.left, *self.right])
        return list(dict.fromkeys([*fixed, *self.random_slopes, *self.groupings]))

    @property
    def random_slopes(self) -> list[str]:
        """The variables before the bars."""
        return self.variables_in(effect for term in self.random for effect in term.effects)

    @property
    def groupings(self) -> list[str]:
        """And those after."""
        return list(dict.fromkeys(name for term in self.random for name in term.by))

    @property
    def covariates(self) -> list[str]:
        return self.variables_in(self.right)

    @cached_property
    def declared_factors(self) -> set[str]:
        """The columns that are used only as C(name)."""
        factors = self.factors.values()
        declared = {factor.variables[0] for factor in factors if factor.is_declared}
        return declared.difference(*(f.variables for f in factors if not f.is_declared))

    def check_can_be_noisy(self, name: str) -> None:
        """Refuse to give an error to anything but a covariate or the outcome's one column."""
        left = self.variables_in(self.left)
        if name in left and not self.measured_outcome:
            remedy = "Compute the outcome and its error bar as columns first, and name those."
            if len(left) > 1:
                remedy = (
                    f"Leave {name!r} out of the left side, and put it on the right; to hold its "
                    f"slope at 1, add priors={{{name!r}: scipy.stats.norm(1, 1e-4)}}."
                )
            raise InputError(
                f"The outcome {self.outcome!r} is computed from {name!r}, so it would share that "
                f"variable's error. {remedy}"
            )
        choices = [*self.covariates, *filter(None, [self.measured_outcome])]
        if name not in choices:
            raise InputError(
                f"The formula has no variable {name!r} that could have an error. "
                f"{suggest(name, choices)}"
            )

    def factors_in(self, terms: Iterable[Any]) -> list[Factor]:
        return [self.factors[factor.expr] for term in terms for factor in term.factors]

    def variables_in(self, terms: Iterable[Any]) -> list[str]:
        names = (name for factor in self.factors_in(terms) for name in factor.variables)
        return list(dict.fromkeys(names))


def parse(formula: object) -> Formula:
    if not isinstance(formula, str):
        raise InputError(
            f'The formula must be text, such as "y ~ x + z", not {type(formula).__name__}.'
        )
    return _parse(formula)


def check_width(width: int, remedy: str = "Drop terms or interactions.") -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"The formula expands to {width:,} coefficients or more, and the limit is "
            f"{MAX_COLUMNS}. {remedy}"
        )


@lru_cache(maxsize=64)
def _parse(text: str) -> Formula:
    try:
        formula = _read(text)
    except InputError:
        raise
    except (FormulaicError, SyntaxError, ValueError) as error:
        reason = restore(str(error).splitlines()[0]).rstrip(".")
        raise InputError(
            f"Can't read the formula {text!r}: {reason}. Put a name that has spaces or symbols "
            "in backticks."
        ) from error
    outcomes = formula.factors_in(formula.left)
    if len(outcomes) != 1 or not outcomes[0].variables:
        raise InputError(
            f"The left side of {text!r} must be one outcome. Put arithmetic in I(...)."
        )
    if not len(formula.right):
        raise InputError(f"The right side of {text!r} has no terms. Add a covariate, or 1.")
    if formula.outcome_column in [*formula.covariates, *formula.random_slopes, *formula.groupings]:
        raise InputError(
            f"{formula.outcome!r} is on both sides of the formula. Remove it from the right."
        )
    return formula


def _read(text: str) -> Formula:
    aliased, written = split_random_terms(with_aliases(text))
    outline = _outline(aliased)
    _check_bars(aliased, outline)
    _check_outline(outline)
    _check_expansion(outline)
    parsed = formulaic.Formula(aliased)
    if not hasattr(parsed, "lhs"):
        raise InputError(f'The formula {text!r} must have the form "outcome ~ covariates".')
    random = tuple(RandomTerm(by, _effects(part), not apart) for by, part, apart in written)
    terms = [*parsed.lhs, *parsed.rhs, *(effect for term in random for effect in term.effects)]
    factors = {factor.expr: _read_factor(factor) for term in terms for factor in term.factors}
    return Formula(text, parsed.lhs, parsed.rhs, factors, random)


def _effects(aliased: str) -> Any:
    _check_outline(outline := _outline(aliased))
    _check_expansion(outline)
    if "|" in outline or "~" in outline or not len(effects := formulaic.Formula(aliased)):
        raise InputError(
            f"A random term can't have {restore(aliased.strip())!r} before its bar. Write "
            "(1 | group), or (1 + time | group)."
        )
    return effects


def _outline(aliased: str) -> str:
    """The formula's own operators, names and numbers, with the word "term" for each call."""
    tokens = tokenize(aliased)
    return " ".join("term" if token.kind.value == "python" else token.token for token in tokens)


def _check_bars(aliased: str, outline: str) -> None:
    left, _, right = outline.rpartition("~")
    if "|" in left:
        addition = re.search(r"\|\s*(?:resp_)?(\w*)", aliased)
        remedy = _ADDITIONS.get(addition[1] if addition else "", "Leave the outcome alone there.")
        raise InputError(f"The left side of a formula here takes nothing after a bar. {remedy}")
    if "|" in right:
        raise InputError(f"A formula here has no part after a bar, as for instruments. {_RANDOM}")


def _check_outline(outline: str) -> None:
    """Formulaic would ignore some of these, and misread others."""
    if "." in outline.split():
        raise InputError("A dot for all other columns isn't supported. Name each covariate.")
    if power := re.search(r"(?:\( (\w+) \)|(\w+)) (?:\*\*|\^) (\d+)", outline):
        name = restore(power[1] or power[2])
        raise InputError(
            f"In a formula, {name} to a power means just {name}. Write I({name}**{power[3]})."
        )
    for number in re.findall(r"(?<!\S)(?<!\*\* )(?<!\^ )\.?\d\S*", outline):
        if number not in ("0", "1"):
            raise InputError(
                f"The formula has the number {number} as a term. Put arithmetic in I(...), as in "
                f"I(x - {number}) or I(x / {number})."
            )


def _check_expansion(outline: str) -> None:
    """Formulaic would take hours to expand some formulas, so count their terms from the text."""
    check_width(outline.count("+"))
    operand = r"(?:\w+|\([^()]*\))"
    for product in re.findall(rf"{operand}(?: \* {operand})+", outline):
        width = math.prod(part.count("+") + 2 for part in re.findall(operand, product))
        if width > MOST_PRODUCTS:  # a smaller one may yet shrink, if its sums share names
            check_width(width)
    for terms, degree in re.findall(r"\(([^()]*)\) (?:\*\*|\^) (\d+)", outline):
        count, power = terms.count("+") + 1, int(degree)
        check_width(sum(math.comb(count, k) for k in range(min(power, count) + 1)))
        if power * math.log(count + 1) > math.log(MOST_PRODUCTS):
            raise InputError(
                f"A sum of {count} terms to the power {power} is too much to expand. Lower the "
                "power, or write a * b * c for every interaction."
            )


def _read_factor(factor: Any) -> Factor:
    """Formulaic's own list of variables misses those inside stateful transforms."""
    if factor.eval_method.value == "literal":
        return Factor()
    if factor.eval_method.value == "lookup":
        return Factor((restore(factor.expr),), is_column=True)
    root = ast.parse(factor.expr.strip(), mode="eval").body
    nodes = list(ast.walk(root))
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    for function in functions:
        _check_function(restore(ast.unparse(function)), isinstance(function, ast.Name))
    if any(isinstance(node, ast.BitXor) for node in nodes):
        raise InputError(f"In {restore(factor.expr)}, ^ isn't a power. Write ** instead.")
    names = [_column_name(node) for node in nodes if node not in functions]
    return Factor(tuple(dict.fromkeys(filter(None, names))), is_declared=_is_declaration(root))


def _check_function(name: str, is_bare: bool) -> None:
    if name in _FOREIGN:
        raise InputError(f"A formula here has no {name}(). {_FOREIGN[name]}")
    if is_bare and name not in FUNCTIONS:
        remedy = f"Write np.{name}()." if hasattr(np, name) else "Compute the term as a column."
        raise InputError(f"A formula here has no {name}(). {remedy}")


def _is_declaration(node: ast.AST) -> bool:
    return _calls(node, "C") and _column_name(_first_argument(node)) is not None


def _column_name(node: ast.AST | None) -> str | None:
    if isinstance(node, ast.Name) and node.id not in BUILT_IN:
        return restore(node.id)
    if _calls(node, "Q") and isinstance(name := _first_argument(node), ast.Constant):
        return restore(str(name.value))
    return None


def _calls(node: ast.AST | None, function: str) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == function


def _first_argument(node: ast.AST | None) -> ast.AST | None:
    return node.args[0] if isinstance(node, ast.Call) and node.args else None
