"""A jaxpr as HTML that needs no script and no other file, so that notebooks can show it too."""

import heapq
import html
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from xlafront._src.base.source import BACKWARD, Source, describe, line_of, text_of, within
from xlafront._src.core.printer import Printer

_LARGEST = 8  # The rows in the table of large values.
_UNFOLDED = 40  # Longer programs, and the library's, start folded unless they have an effect.
_LONGEST = 200  # Characters of one parameter or source line.
_LISTED = 12  # Longer lists of variables start folded.

_STYLE = """
.xf-jaxpr { --dim: #5c6672; --rule: #c9d0d8; --type: #0b6a86; --effect: #ffe2b0; --large: #e6dcff;
  color: #1b1f24; background: #fff; font: 13px/1.55 ui-monospace, monospace; padding: 1em;
  overflow-wrap: anywhere; text-align: left }
@media (prefers-color-scheme: dark) { .xf-jaxpr { --dim: #98a3af; --rule: #404852; --type: #6cc6e0;
  --effect: #644208; --large: #43346e; color: #e4e8ec; background: #14171b } }
.xf-jaxpr h1 { font-size: 1.3em; margin: 0 }
.xf-jaxpr table { border-collapse: collapse; margin: .3em 0 1em; font: inherit; color: inherit }
.xf-jaxpr :is(td, th) { padding: 0 1.5em 0 0; text-align: left; vertical-align: top }
.xf-jaxpr :is(td, th):not(:last-child) { white-space: nowrap }
.xf-jaxpr a { color: inherit }
.xf-jaxpr summary { cursor: pointer }
.xf-jaxpr .xf-dim { color: var(--dim) }
.xf-jaxpr .xf-type { color: var(--type) }
.xf-jaxpr .xf-line { color: var(--dim); margin-top: .5em; font-style: italic }
.xf-jaxpr .xf-eqn { margin-left: 1.2em; padding-left: 2em; text-indent: -2em }
.xf-jaxpr .xf-eqn * { text-indent: 0 }
.xf-jaxpr .xf-eqn:target { outline: 2px solid var(--type) }
.xf-jaxpr .xf-body { margin-left: 1.2em; padding-left: .8em; border-left: 2px solid var(--rule) }
.xf-jaxpr .xf-more { display: inline-block; vertical-align: top }
.xf-jaxpr .xf-effect { background: var(--effect); padding: 0 .4em; border-radius: .3em }
.xf-jaxpr .xf-size { background: var(--large); padding: 0 .4em; border-radius: .3em }
"""


def _tag(name: str, content: str, kind: str = "", **attributes: str) -> str:
    """`content` is HTML. Anything else must go through `_text` first."""
    pairs = ({"class": f"xf-{kind}"} if kind else {}) | attributes
    listed = "".join(f' {key}="{html.escape(value)}"' for key, value in pairs.items())
    return f"<{name}{listed}>{content}</{name}>"


def _text(value: Any, kind: str = "") -> str:
    text = str(value)
    escaped = html.escape(text if len(text) <= _LONGEST else text[:_LONGEST] + "…")
    return _tag("span", escaped, kind) if kind else escaped


def _size(count: float) -> str:
    for unit in "B", "kB", "MB", "GB", "TB":
        if count < 999.5 or unit == "TB":
            break
        count /= 1000
    return f"{count:.3g} {unit}"


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _line(source: Source) -> str:
    code, _, scope, notes = source
    where = f"{os.path.basename(code.co_filename)}:{line_of(source)}" if code else ""
    labels = [f"[{label}]" for label in (scope, BACKWARD * (BACKWARD in notes)) if label]
    words = " ".join([where, *labels, text_of(source)]).strip()
    return words and _tag("span", _text(words), title=describe(source))


def _listing(items: Sequence[str], noun: str) -> str:
    if len(items) <= _LISTED:
        return " ".join(items)
    return _tag("details", _tag("summary", _count(len(items), noun)) + " ".join(items), "more")


class _Value(NamedTuple):
    nbytes: int
    name: str
    maker: str
    anchor: str
    line: str


class _Picture:
    def __init__(self) -> None:
        self.printer = Printer()
        self.prefix = f"xf{os.urandom(4).hex()}-"  # A notebook may hold several pictures.
        self.drawn: dict[Any, str] = {}
        self.values: list[_Value] = []
        self.equations = 0

    def define(self, variables: Sequence[Any], maker: str, anchor: str, line: str) -> str:
        items = []
        for var in variables:
            name, _, aval = self.printer.define([var]).partition(":")
            items.append(f"{name}:{_text(aval, 'type')}")
            if maker:
                self.values.append(_Value(var.aval.nbytes, items[-1], maker, anchor, line))
        return _listing(items, "value")

    def use(self, atoms: Sequence[Any]) -> str:
        typed = lambda x: _tag("span", _text(self.printer.use(x)), title=x.aval.str_short(True))
        return _listing(list(map(typed, atoms)), "value")

    def equation(self, eqn: Any, source: Source, line: str) -> str:
        self.equations += 1
        anchor, name = f"{self.prefix}{self.equations}", _text(eqn.primitive.name)
        programs, params = [], []
        for key, value in sorted(eqn.params.items()):
            if hasattr(value, "eqns"):
                programs.append((key, value))
            elif type(value) is tuple and value and hasattr(value[0], "eqns"):
                programs += [(f"{key}[{i}]", jaxpr) for i, jaxpr in enumerate(value)]
            elif value is not None:
                params.append(_text(f"{key}={self.printer.param(value, '')}"))
        operands, results = self.use(eqn.invars), self.define(eqn.outvars, name, anchor, line)
        nbytes = sum(var.aval.nbytes for var in eqn.outvars)
        parts = [
            results and f"{results} =",
            _tag("b", name),
            operands,
            *sorted(_text(f"{effect} effect", "effect") for effect in eqn.effects),
            _text(_size(nbytes), "size") * (nbytes >= 100_000),
            _tag("span", " ".join(params), "dim") * bool(params),
        ]
        row = _tag("div", " ".join(filter(None, parts)), "eqn", id=anchor)
        inner = [self.program(jaxpr, key, source, anchor) for key, jaxpr in programs]
        return row + "".join(_tag("div", part, "body") for part in inner)

    def program(self, jaxpr: Any, label: str, outer: Source | None, anchor: str) -> str:
        heading = f"{_text(label)}: {_count(len(jaxpr.eqns), 'equation')}"
        if jaxpr in self.drawn:  # Drawn at each call, nested programs could grow exponentially.
            return _tag("a", f"{heading}, as above", href=f"#{self.drawn[jaxpr]}")
        self.drawn[jaxpr] = anchor
        inputs = [*jaxpr.constvars, *jaxpr.invars]
        defined = self.define(inputs, "" if outer else "input", anchor, "")
        rows = [_tag("div", f"{_text('inputs', 'dim')} {defined}")] if inputs else []
        previous = ""
        for eqn in jaxpr.eqns:
            source = within(outer, eqn.source)
            if (line := _line(source)) != previous:
                rows.append(_tag("div", previous := line, "line"))
            rows.append(self.equation(eqn, source, line))
        if jaxpr.outvars:
            rows.append(_tag("div", f"{_text('results', 'dim')} {self.use(jaxpr.outvars)}"))
        is_users = not jaxpr.eqns or any(eqn.source and eqn.source[0] for eqn in jaxpr.eqns)
        unfolded = outer is None or jaxpr.effects or (is_users and len(jaxpr.eqns) <= _UNFOLDED)
        content = "\n".join([_tag("summary", heading), *rows])
        return _tag("details", content, **{"open": ""} if unfolded else {})

    def largest(self) -> str:
        """Values of one size from one line share a row, or a single layer would fill the table."""
        groups: dict[tuple[int, str], list[_Value]] = {}
        for value in self.values:
            groups.setdefault((value.nbytes, value.line), []).append(value)
        rows = ["".join(_tag("th", word) for word in ("size", "value", "made by", "line"))]
        for key in heapq.nlargest(_LARGEST, groups, key=lambda key: key[0]):
            first, *others = groups[key]
            more = _text(f" and {len(others)} more", "dim") * bool(others)
            link = _tag("a", first.name, href=f"#{first.anchor}")
            cells = _size(first.nbytes), link + more, first.maker, _tag("span", first.line, "dim")
            rows.append("".join(_tag("td", cell) for cell in cells))
        table = _tag("table", "".join(_tag("tr", row) for row in rows))
        return _tag("details", _tag("summary", "largest values") + table, open="")


def fragment(jaxpr: Any, title: str = "jaxpr") -> str:
    """The picture, as an element of another page. It is ASCII, whatever that page's encoding."""
    picture = _Picture()
    program = picture.program(jaxpr, "program", None, picture.prefix)
    effects = sorted(_text(f"{effect} effect", "effect") for effect in jaxpr.effects)
    facts = f"{_count(picture.equations, 'equation')} in all; {' '.join(effects) or 'no effects'}"
    parts = [_tag("h1", _text(title)), _tag("p", facts), picture.largest()]
    body = _tag("div", "\n".join([*parts, _tag("div", program, id=picture.prefix)]), "jaxpr")
    return (_tag("style", _STYLE) + body).encode("ascii", "xmlcharrefreplace").decode()


def jaxpr_html(jaxpr: Any, title: str = "jaxpr") -> str:
    """A web page of a jaxpr: its nested programs, types, effects, source lines and largest values.

    In a notebook, a jaxpr displays like this by itself.

    Args:
        jaxpr: from `make_jaxpr(fun)(*args)` or `jit(fun).trace(*args).jaxpr`.
        title: of the page.

    Returns:
        The text of an HTML document.
    """
    jaxpr = getattr(jaxpr, "unchanged", None) or jaxpr  # The alias gives a view of one.
    if not hasattr(jaxpr, "eqns"):
        raise TypeError(
            f"jaxpr_html takes a jaxpr, not a {type(jaxpr).__name__}. Get one from "
            "make_jaxpr(fun)(*args), or from jit(fun).trace(*args).jaxpr."
        )
    name = _tag("title", _text(title)).encode("ascii", "xmlcharrefreplace").decode()
    head = f'<meta charset="utf-8"><meta name="color-scheme" content="light dark">{name}'
    return f'<!DOCTYPE html>\n<html lang="en">{head}\n{fragment(jaxpr, title)}</html>\n'
