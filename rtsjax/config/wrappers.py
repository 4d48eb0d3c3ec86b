"""An env's wrapper as text: its path and any further arguments, as in `mine.Scaled(0.5)`."""

import ast
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rtsjax.base import imports
from rtsjax.base.errors import UserError, one_line

if TYPE_CHECKING:
    from rtsjax.env import Env, EnvWrapper

UNWRITTEN = "..."  # Stands for an argument that is no literal.
_NO_LITERAL = (SyntaxError, ValueError, TypeError, MemoryError, RecursionError)


def text_of(wrapper: "EnvWrapper") -> str:
    args, kwargs = wrapper.made_with
    words = [*map(_literal, args), *(f"{name}={_literal(kwargs[name])}" for name in kwargs)]
    return imports.path_of(type(wrapper)) + (f"({', '.join(words)})" if words else "")


def wrap(env: "Env", text: str) -> "Env":
    from rtsjax.env import EnvWrapper

    path, bracket, rest = text.partition("(")
    wrapper = imports.load("env.wrappers", path)
    if not (isinstance(wrapper, type) and issubclass(wrapper, EnvWrapper)):
        raise UserError(f"env.wrappers: {path} is not an rtsjax.env.EnvWrapper.")
    try:
        call: Any = ast.parse(f"wrapper({rest if bracket else ')'}", mode="eval").body
        args = [*map(ast.literal_eval, call.args)]
        kwargs = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
    except (AttributeError, *_NO_LITERAL):
        raise UserError(f"env.wrappers: the arguments in {text} must be literals.") from None
    if ... in (*args, *kwargs.values()):
        raise UserError(
            f"{text} has an argument that cannot be recorded, so it cannot be made by its name. "
            "Pass the wrapped env itself, from Python."
        )
    try:
        return wrapper(env, *args, **kwargs)
    except TypeError as error:
        raise UserError(f"env.wrappers: {text} cannot be made: {one_line(error)}.") from error


def _literal(value: Any) -> str:
    with suppress(*_NO_LITERAL):
        ast.literal_eval(repr(value))
        return repr(value)
    return UNWRITTEN
