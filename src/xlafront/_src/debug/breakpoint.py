"""`debug.breakpoint`: a prompt inside compiled code."""

import cmd
import itertools
import linecache
import pprint
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple

from xlafront._src.api.effects.callbacks import debug_callback
from xlafront._src.base.config import local
from xlafront._src.base.source import PACKAGE_ROOT
from xlafront._src.core.trace import Tracer
from xlafront._src.ops.effects.refs import Ref, get_p
from xlafront._src.values import tree

_one_at_a_time = threading.RLock()  # Each shard stops on a thread of its own.


class Frame(NamedTuple):
    file: str
    line: int
    function: str
    variables: dict[str, Any]
    globals: dict[str, Any]

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.line, self.globals).strip()
        place = f"{self.file}({self.line}){self.function}()"
        return f"{place}\n-> {text}" if text else place


class Prompt(cmd.Cmd):
    """A few of pdb's commands, on frames that are listed innermost first."""

    prompt = "(xdb) "

    def __init__(self, frames: Sequence[Frame], **streams: Any) -> None:
        super().__init__(**streams)
        self.use_rawinput = not streams and sys.stdin.isatty()
        self.frames, self.depth = frames, 0

    def say(self, text: str) -> None:
        self.stdout.write(text + "\n")

    def show(self, expression: str, render: Callable[[Any], str]) -> None:
        frame = self.frames[self.depth]
        try:
            self.say(render(eval(expression, frame.globals | frame.variables)))
        except Exception as error:
            self.say("*** " + traceback.format_exception_only(error)[-1].strip())

    def move(self, count: str, direction: int) -> None:
        depth = self.depth + direction * (int(count) if count.isdecimal() else 1)
        depth = min(max(depth, 0), len(self.frames) - 1)
        if depth == self.depth:
            self.say(f"*** This is the {'outermost' if direction > 0 else 'innermost'} frame.")
        else:
            self.depth = depth
            self.say(f"> {self.frames[depth]}")

    def preloop(self) -> None:
        self.say(f"> {self.frames[0]}")

    def emptyline(self) -> bool:
        return False

    def default(self, line: str) -> None:
        self.show(line.removeprefix("!"), repr)

    def do_p(self, expression: str) -> None:
        """p EXPRESSION: print its value. Without `p`, so does anything that is not a command."""
        self.show(expression, repr)

    def do_pp(self, expression: str) -> None:
        """pp EXPRESSION: pretty-print its value. `pp` alone prints all the local variables."""
        variables = self.frames[self.depth].variables
        self.show(expression, pprint.pformat) if expression else self.say(pprint.pformat(variables))

    def do_list(self, argument: str) -> None:
        """l(ist): the source around the current line."""
        file, line, _, _, names = self.frames[self.depth]
        lines = linecache.getlines(file, names)
        if not lines:
            self.say(f"*** The source of {file} is not available.")
        for number, text in list(enumerate(lines, 1))[max(line - 6, 0) : line + 5]:
            self.say(f"{number:4} {'->' if number == line else '  '} {text.rstrip()}")

    def do_bt(self, _: str) -> None:
        """bt, w(here): the stack, innermost frame last."""
        for depth, frame in reversed(list(enumerate(self.frames))):
            self.say(f"{'>' if depth == self.depth else ' '} {frame}")

    def do_up(self, count: str) -> None:
        """u(p) [COUNT]: go to the caller."""
        self.move(count, 1)

    def do_down(self, count: str) -> None:
        """d(own) [COUNT]: go back towards the breakpoint."""
        self.move(count, -1)

    def do_continue(self, _: str) -> bool:
        """c(ontinue): run on. So does the end of the input."""
        return True

    def do_quit(self, _: str) -> bool:
        """q(uit): stop the compiled program, and raise SystemExit from its call."""
        raise SystemExit(0)

    do_l, do_w, do_where, do_u, do_d = do_list, do_bt, do_bt, do_up, do_down
    do_c, do_cont, do_EOF, do_q, do_exit = do_continue, do_continue, do_continue, do_quit, do_quit


def _is_traced(x: Any) -> bool:
    if type(x) is Ref:
        return x._contents is not None
    return isinstance(x, Tracer) and local.trace.may_use(x)


def _capture(value: Any, operands: dict[int, Any]) -> Callable[[dict[int, Any]], Any]:
    """Add a variable's traced leaves to `operands`. Returns how to rebuild it from their values."""
    try:
        leaves, treedef = tree.flatten(value)
    except Exception:
        # A value that cannot be flattened, such as a dict whose keys cannot be sorted, stays as it
        # is.
        leaves = []
    traced = [x for x in leaves if _is_traced(x)]
    if not traced:
        return lambda _: value
    operands.update({id(x): get_p.bind(x) if isinstance(x, Ref) else x for x in traced})
    return lambda values: treedef.unflatten([values.get(id(x), x) for x in leaves])


def _stack(frame: FrameType | None, with_library: bool) -> Iterator[FrameType]:
    while frame is not None:
        if with_library or not frame.f_code.co_filename.startswith(PACKAGE_ROOT):
            yield frame
        frame = frame.f_back


def breakpoint(
    *,
    backend: str | None = None,
    filter_frames: bool = True,
    num_frames: int | None = None,
    ordered: bool = False,
    token: Any = None,
    **kwargs: Any,
) -> Any:
    """Stop here at run time, at a prompt where traced variables have their values.

    It is an effect, like `debug.print`: it stops once per iteration, lane and shard.

    Args:
        backend: the only one is "cli".
        filter_frames: leave out the library's frames.
        num_frames: how many frames to keep, from the innermost.
        ordered, token: have no effect, as breakpoints are always ordered.
        **kwargs: `stdin` and `stdout`, for other streams than the process's.

    Returns:
        `token`, as it is.
    """
    if backend not in (None, "cli"):
        raise ValueError(f"The only backend of debug.breakpoint is 'cli', not {backend!r}.")
    if unknown := kwargs.keys() - {"stdin", "stdout"}:
        raise TypeError(f"debug.breakpoint got unexpected arguments: {', '.join(sorted(unknown))}.")
    if num_frames is not None and num_frames < 1:
        raise ValueError(f"num_frames must be at least 1, got {num_frames}.")
    operands: dict[int, Any] = {}
    frames = []
    for frame in itertools.islice(_stack(sys._getframe(1), not filter_frames), num_frames):
        own = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
        makers = {name: _capture(value, operands) for name, value in own.items()}
        code = frame.f_code
        frames.append(
            Frame(code.co_filename, frame.f_lineno, code.co_name, makers, frame.f_globals)
        )

    def stop(values: dict[int, Any]) -> None:
        filled = lambda frame: {name: make(values) for name, make in frame.variables.items()}
        with _one_at_a_time:
            Prompt([f._replace(variables=filled(f)) for f in frames], **kwargs).cmdloop()

    debug_callback(stop, operands)
    return token
