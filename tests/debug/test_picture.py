"""The HTML picture of a jaxpr."""

import html.parser

import numpy as np
import pytest

import xlafront as xf
import xlafront.numpy as xnp


class Page(html.parser.HTMLParser):
    """Each element's tag, attributes and text. Elements must nest properly."""

    def __init__(self, source):
        super().__init__()
        self.elements, self.open = [], []
        self.feed(source)
        assert self.open == [] and source.isascii()

    def handle_starttag(self, tag, attributes):
        self.elements.append({"tag": tag, "text": "", **dict(attributes)})
        self.open += self.elements[-1:] * (tag != "meta")

    def handle_endtag(self, tag):
        assert self.open.pop()["tag"] == tag

    def handle_data(self, data):
        for element in self.open:
            element["text"] += data

    def texts(self, kind):
        return [x["text"] for x in self.elements if kind in (x["tag"], x.get("class"))]


def picture(f, *args, **options):
    return Page(xf.debug.jaxpr_html(xf.make_jaxpr(f)(*args), **options))


def test_the_print_is_marked_in_the_forward_loop_only():
    def f(c, _):
        xf.debug.print("c = {c}", c=c, ordered=True)
        return c + 1, None

    page = picture(xf.value_and_grad(lambda x: xf.lax.scan(f, x, length=2)[0]), 1.0)
    forward, printing, _, backward = page.texts("xf-eqn")
    assert forward.startswith("b:f32[] = scan a Host effect") and "reverse=False" in forward
    assert printing.startswith("debug_print") and "Host effect" in printing
    assert "reverse=True" in backward and "effect" not in backward
    lines = page.texts("xf-line")
    assert lines[2] == f"test_picture.py:{f.__code__.co_firstlineno + 2} return c + 1, None"
    assert "[backward]" in lines[3]


def test_the_largest_values_link_to_their_equations():
    def f(x):
        square = xf.jit(lambda x: x[:, None] * x)(x)
        return square.sum(0)

    page = picture(f, np.ones(1000, "float32"))
    assert page.texts("td")[0] == "4 MB" and "f32[1000,1000]" in page.texts("td")[1]
    targets = {f"#{x['id']}": x["text"] for x in page.elements if "id" in x}
    links = [x for x in page.elements if x["tag"] == "a"]
    assert links and all(link["text"] in targets[link["href"]] for link in links)


def test_strings_stay_text():
    nasty = '</style><script>alert("é&amp;")</script>\'<img src=x>'

    def f(x):
        with xf.named_scope(nasty):
            xf.debug.print(nasty)
            return xf.vmap(lambda y: xf.lax.psum(y, nasty), axis_name=nasty)(x) + len("<i>")

    f.__name__ = nasty
    f.__code__ = f.__code__.replace(co_name=nasty)
    page = picture(xf.jit(f), np.ones(2), title=nasty)
    assert not {"script", "img", "i", "link"} & {x["tag"] for x in page.elements}
    assert page.texts("title") == page.texts("h1") == [nasty]
    assert f"name={nasty}" in page.texts("xf-eqn")[0] and f"[{nasty}]" in page.texts("xf-line")[1]
    assert any(x.get("title", "").endswith(f"({nasty})") for x in page.elements)


def test_a_program_that_is_called_again_is_drawn_once():
    f = xnp.sin
    for _ in range(30):
        f = xf.jit(lambda x, f=f: f(f(x)))
    assert len(picture(f, 1.0).texts("xf-eqn")) == 61


def test_long_programs_and_the_librarys_start_folded():
    def f(key, x):
        long = xf.jit(lambda x: sum(x * i for i in range(50)))
        return xf.random.randint(key, (16, 1), 0, 5), long(x), xf.jit(lambda x: -x)(x)

    page = picture(f, xf.random.key(0), 1.0)
    folds = [x for x in page.elements if x["tag"] == "details" and x["text"].startswith("jaxpr")]
    assert ["open" in fold for fold in folds] == [False, False, True]


def test_notebooks_and_other_kinds_of_equation():
    def f(x):
        ref = xf.new_ref(x)
        ref[0] += xf.lax.cond(x[0] > 0, xf.checkpoint(xf.nn.relu), xnp.cos, x[1])
        return xf.lax.while_loop(lambda y: y < 3, lambda y: y + 1, ref[0])

    page = Page(xf.make_jaxpr(f)(np.ones(2))._repr_html_())
    assert {"Read effect", "Write effect"} <= set(page.texts("xf-effect"))
    assert sum(text.startswith("branches[") for text in page.texts("summary")) == 2
    assert Page(xf.make_jaxpr(lambda: None)()._repr_html_()).texts("p") == [
        "0 equations in all; no effects"
    ]
    with pytest.raises(TypeError, match="make_jaxpr"):
        xf.debug.jaxpr_html(f)
