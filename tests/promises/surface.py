"""The public surface, one fact to a line, so that a break is a line that has gone."""

import importlib
import inspect
import json
import re
import tomllib
import typing
from enum import Enum
from pathlib import Path
from pkgutil import iter_modules

import oodguard
from oodguard._core.settings.settings import Settings
from oodguard._ingest.discovery import _OWN
from tests import seams
from tests.promises.tour import ROOT_COMMAND

PINNED = Path(__file__).with_name("surface.txt")
TYPES = Path(__file__).with_name("types.txt")
PACKAGE = Path(oodguard.__file__).parent


def pinned():
    return set(PINNED.read_text().splitlines())


def pinned_types():
    """Each line is like `oodguard score: .risk is null or number`."""
    lines = (re.fullmatch(r"(.+?): (.+) is (.+)", line) for line in TYPES.read_text().splitlines())
    return {(line[1], line[2], kind) for line in lines for kind in line[3].split(" or ")}


def typed_keys(types):
    """Of a key that was only ever seen as null, nothing is promised yet."""
    return {(source, path) for source, path, kind in types if kind != "null"}


def retyped(given, pinned):
    """A program that reads a number takes an integer too. One that reads an integer refuses 1.0."""
    whole = {(source, path, "integer") for source, path, kind in pinned if kind == "number"}
    promised = typed_keys(pinned)
    return {each for each in given - pinned - whole if each[:2] in promised}


def surface(tour):
    return {
        *_python(),
        *_commands(),
        *_routes(tour.folder),
        *_settings(),
        *_variables(),
        *_extras(),
        *(f"output {source}: {key}" for source, keys in tour.shapes.items() for key in keys),
    }


def commands(command=ROOT_COMMAND, name="oodguard"):
    yield name, command
    for child_name, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{name} {child_name}")


def _python():
    seen = set()
    public = (
        f"oodguard.{each.name}" for each in iter_modules(oodguard.__path__) if each.name[0] != "_"
    )
    for module in map(importlib.import_module, ["oodguard", *public]):
        for name in module.__all__:
            yield f"python {module.__name__}.{name}"
            yield from _described(name, getattr(module, name), seen)


def _described(name, thing, seen):
    """Also follows what a call returns: those records are as public as the call."""
    if thing in seen:
        return
    seen.add(thing)
    if not inspect.isclass(thing):
        yield from _signature(name, thing)
        for kind in _own_classes(typing.get_type_hints(thing).get("return")):
            yield from _described(kind.__name__, kind, seen)
        return
    yield from (f"python {name} is a {base.__name__}" for base in thing.__bases__ if _plain(base))
    if name in _BUILT_BY_USERS:
        yield from _signature(name, thing)
    hints = typing.get_type_hints(thing)
    for member in sorted({*vars(thing), *hints}):
        if member.startswith("_"):
            continue
        yield f"python {name}.{member}"
        value = inspect.getattr_static(thing, member, None)
        if isinstance(value, property):
            hints[member] = typing.get_type_hints(value.fget).get("return")
        elif inspect.isroutine(value) and member not in hints:
            yield from _described(f"{name}.{member}", getattr(thing, member), seen)
        for kind in _own_classes(hints.get(member)):
            yield from _described(kind.__name__, kind, seen)


_BUILT_BY_USERS = {
    "BadRow",
    "Batch",
    "CollapseCallback",
    "Half",
    "LengthReward",
    "LoggedCall",
    "MessageReader",
    "Trace",
}


def _plain(base):
    return base is not object and base.__module__ == "builtins"


def _own_classes(hint):
    if inspect.isclass(hint) and hint.__module__.startswith("oodguard"):
        yield hint
    for part in typing.get_args(hint):
        yield from _own_classes(part)


def _signature(name, call):
    parameters = [
        each for each in inspect.signature(call).parameters.values() if each.name != "self"
    ]
    required = [each.name for each in parameters if _is_required(each)]
    yield f"python {name}() needs {', '.join(required) or 'nothing'}"
    for place, each in enumerate(parameters, 1):
        where = f"argument {place}" if each.kind <= each.POSITIONAL_OR_KEYWORD else "keyword"
        default = "" if each.default is each.empty else f" = {_shown(each.default)}"
        yield f"python {name}(): {where} {each.name}{default}"


def _shown(default):
    if type(default).__module__.startswith("oodguard"):  # Its fields may grow.
        return f"a {type(default).__name__}"
    return "a function" if callable(default) else repr(default)


def _is_required(parameter):
    variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not variadic


def _commands():
    for name, command in commands():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        required = [each.opts[0] for each in command.params if each.required]
        yield f"command {name} needs {', '.join(required) or 'nothing'}"
        for each in command.params:
            if each in arguments:
                flags = [f"argument {arguments.index(each) + 1}"]
            else:
                flags = each.opts + each.secondary_opts
            takes = "" if getattr(each, "is_flag", False) else " VALUE"
            many = "..." if each.multiple or each.nargs == -1 else ""
            yield from (f"command {name}: {flag}{takes}{many}" for flag in flags)
            hint = typing.get_type_hints(command.callback)[each.name]
            for choices in (kind for kind in _own_classes(hint) if issubclass(kind, Enum)):
                yield from (f"command {name}: {flags[0]} = {choice.value}" for choice in choices)


def _openapi(folder):
    with seams.open_workspace(folder / "home") as workspace:
        return seams.api(workspace).openapi()


def _operations(schema):
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            yield f"{method.upper()} {path}", operation


def _bodies(operation):
    messages = {"takes": operation.get("requestBody", {})} | {
        f"gives {status}": reply
        for status, reply in operation["responses"].items()
        if status.startswith("2")
    }
    for part, message in messages.items():
        for media, content in message.get("content", {}).items():
            yield part, media, content.get("schema", {})


def _routes(folder):
    schema = _openapi(folder)
    for route, operation in _operations(schema):
        for each in operation.get("parameters", ()):
            yield f"route {route}: {each['in']} {each['name']}"
        for part, media, body in _bodies(operation):
            facts = [media, *_keys(body, schema)]
            if part == "takes":
                facts += (f"{path} as {kind}" for path, kind in _types(body, schema))
            yield from (f"route {route}: {part} {fact}" for fact in facts)


def given_types(tour):
    """The source, path and type of each value that a program may be handed.

    A route's are those that it declares, to which tests/server/test_schema.py holds it.
    """
    schema = _openapi(tour.folder)
    return tour.types | {
        (route, path, kind)
        for route, operation in _operations(schema)
        for part, _, body in _bodies(operation)
        if part != "takes"
        for path, kind in _types(body, schema)
    }


def _settings():
    schema = Settings.model_json_schema()
    return (f"setting {key.lstrip('.')}" for key in _keys(schema, schema))


def _keys(body, root):
    """The paths in a JSON schema, with the values that an enumeration allows."""
    for path, node in _nodes(body, root):
        yield from (f"{path}.{name}" for name in node.get("properties", ()))
        for value in node.get("enum", [node["const"]] if "const" in node else ()):
            yield f"{path} = {json.dumps(value)}"


def _types(body, root):
    for path, node in _nodes(body, root):
        named = node.get("type", [])
        yield from ((path or ".", kind) for kind in ([named] if isinstance(named, str) else named))


def _nodes(node, root, path="", above=()):
    if reference := node.get("$ref"):
        if reference not in above:
            target = root
            for step in reference.split("/")[1:]:
                target = target[step]
            yield from _nodes(target, root, path, (*above, reference))
        return
    yield path, node
    children = [(path, each) for key in ("anyOf", "oneOf", "allOf") for each in node.get(key, ())]
    children += [(f"{path}.{name}", child) for name, child in node.get("properties", {}).items()]
    for key, step in (("items", "[]"), ("additionalProperties", ".NAME")):
        if isinstance(node.get(key), dict):
            children.append((path + step, node[key]))
    for child_path, child in children:
        yield from _nodes(child, root, child_path, above)


def _variables():
    source = "".join(path.read_text() for path in PACKAGE.rglob("*.py"))
    return (f"variable {name}" for name in re.findall(r'"(OODGUARD_[A-Z_]+)"', source))


def _extras():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["project"]
    for_contributors = {"benchmarks", "lint", "test", "test-models"}
    yield from (
        f"extra {name}" for name in project["optional-dependencies"].keys() - for_contributors
    )
    connectors = [*project["entry-points"]["oodguard.connectors"], *(each.name for each in _OWN)]
    yield from (f"connector {name}" for name in connectors)
