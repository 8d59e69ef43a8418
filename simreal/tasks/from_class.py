"""A task folder for a class that a script hands to `train`. A run keeps code as source, so that it opens anywhere."""

import ast
import inspect
import re
import symtable
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from simreal._util import presets
from simreal._util.errors import SimrealError
from simreal._util.settings import Choice, read_yaml, to_yaml
from simreal.tasks.base import Task
from simreal.tasks.definition import TASK_FILE

_CODE_FILE = "task.py"
_OF_ONE_PROCESS = re.compile(r"\b(argv|parse_args|environ|getenv|input|open|load\w*|read_\w+|rand\w*|__file__)\b")
_Definition = ast.ClassDef | ast.FunctionDef


@contextmanager
def as_folder(task: Choice | type[Task] | None) -> Iterator[Choice | None]:
    """A class, or a mapping with a "class", becomes a choice of a folder. Any other choice stays as it is."""
    changes = {"class": task} if isinstance(task, type) else dict(task) if isinstance(task, Mapping) else {}
    if (cls := changes.pop("class", None)) is None:
        assert not isinstance(task, type)
        yield task
        return
    if not (isinstance(cls, type) and issubclass(cls, Task)):
        raise SimrealError(f"task.class={cls} is not a subclass of simreal.Task. Outside Python, use a task folder.")
    preset = changes.pop("name", None)
    if preset is None and (own := _folder_of(cls)):
        yield changes | {"name": own}
        return
    if preset is None and not changes and any(_is_required(cls, key) for key in ("model", "dt", "observation")):
        raise SimrealError(
            f'{cls.__name__} needs settings. Give them, as in {{"class": {cls.__name__}, "model": ...}}; take a '
            f'shipped task\'s, as in {{"class": {cls.__name__}, "name": "go1_walk"}}; or give its Config defaults.'
        )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", cls.__name__).lower())
        folder.mkdir()
        content: dict[str, object] = {"extends": str(preset)} if preset else {"twin": {}}
        (folder / TASK_FILE).write_text(to_yaml(content | {"class": _store(cls, folder)}))
        if not preset and not _is_required(cls, "model"):
            changes.setdefault("model", cls.Config.model_fields["model"].get_default())
        yield changes | {"name": folder}


def _is_required(cls: type[Task], key: str) -> bool:
    return cls.Config.model_fields[key].is_required()


def _folder_of(cls: type[Task]) -> Path | None:
    """The task folder that already names this class."""
    code = Path(getattr(sys.modules.get(cls.__module__), "__file__", None) or "")
    described = code.parent / TASK_FILE
    is_named = described.is_file() and read_yaml(described).get("class") == f"{code.name}:{cls.__qualname__}"
    return code.parent.absolute() if is_named else None


def _store(cls: type[Task], folder: Path) -> str:
    """Returns how a task.yaml refers to it."""
    module = sys.modules.get(cls.__module__)
    if "." in cls.__module__ and cls.__name__ == cls.__qualname__ and not presets.is_from_file(cls.__module__):
        return f"{cls.__module__}:{cls.__name__}"  # of a package
    try:
        source = inspect.getsource(module)  # type: ignore[arg-type]
    except (OSError, TypeError):
        raise SimrealError(
            f"A run keeps its task's source, and {cls.__name__} has no file. In a notebook, put its cell into one with "
            "%%writefile, and import it."
        ) from None
    (folder / _CODE_FILE).write_text(_code_for(cls, source), encoding="utf-8")
    try:
        presets.import_file(folder / _CODE_FILE)
    except NameError as error:
        raise SimrealError(
            f"{cls.__name__} cannot be taken out of its script: {error}. Define that beside it."
        ) from None
    return f"{_CODE_FILE}:{cls.__name__}"


def _code_for(cls: type[Task], source: str) -> str:
    """Its definition, with the imports, definitions and values that it uses. The rest must not run again."""
    statements = _in_scope(ast.parse(source).body, cls.__qualname__.replace("<locals>.", "").split(".")[:-1])
    literals = _literals_around(cls)
    wanted, kept = {cls.__name__, "*"}, []
    while more := [each for each in statements if each not in kept and _names_bound(each) & (wanted - {*literals})]:
        kept += more
        wanted |= {name for each in more for name in _names_used(symtable.symtable(ast.unparse(each), "", "exec"))}
    for each in kept:
        is_assignment = isinstance(each, ast.Assign | ast.AnnAssign) and not _OF_ONE_PROCESS.search(ast.unparse(each))
        if not (is_assignment or isinstance(each, _Definition | ast.Import | ast.ImportFrom)):
            raise SimrealError(
                f"{cls.__name__} uses {min(_names_bound(each) & wanted)}, which line {each.lineno} of its script "
                "works out as it runs. A run could not keep that: make it a setting of the task's Config."
            )
    lines = [ast.unparse(each) for each in statements if getattr(each, "module", "") == "__future__"]
    lines += [f"{name} = {literals[name]}" for name in sorted(wanted & literals.keys())]
    return "\n\n".join([*lines, *(ast.unparse(each) for each in statements if each in kept)]) + "\n"


def _literals_around(cls: type[Task]) -> dict[str, str]:
    """Plain values are kept as they are now, however the script came by them."""
    values = dict(vars(sys.modules[cls.__module__]))
    for _, method in inspect.getmembers(cls, inspect.isfunction):
        values |= inspect.getclosurevars(method).nonlocals if method.__module__ == cls.__module__ else {}
    literals = {}
    for name, value in values.items():
        with suppress(ValueError, SyntaxError):
            if type(value) in (bool, int, float, str, list, tuple, dict) and not name.startswith("__"):
                literals[name] = repr(ast.literal_eval(repr(value)))
    return literals


def _in_scope(statements: list[ast.stmt], functions: list[str]) -> list[ast.stmt]:
    """With the bodies of the functions around a local class, and of `if __name__ == "__main__"`, in their places."""
    found = []
    for each in statements:
        if isinstance(each, _Definition) and [each.name] == functions[:1]:
            found += _in_scope(each.body, functions[1:])
        elif isinstance(each, ast.If) and "__main__" in ast.unparse(each.test):
            found += _in_scope(each.body, functions)
        else:
            found.append(each)
    return found


def _names_bound(statement: ast.stmt) -> set[str]:
    """Assigning to `name.part` or `name[key]` counts too."""
    if isinstance(statement, _Definition):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(each.asname or each.name).partition(".")[0] for each in statement.names}
    own = {id(node) for each in ast.walk(statement) if isinstance(each, ast.comprehension) for node in ast.walk(each)}
    stored = (each for each in ast.walk(statement) if isinstance(getattr(each, "ctx", None), ast.Store))
    return {re.split(r"\W", ast.unparse(each))[0] for each in stored if id(each) not in own}


def _names_used(table: symtable.SymbolTable) -> set[str]:
    """Those that it takes from its module."""
    own = {each.get_name() for each in table.get_symbols() if each.is_referenced() and each.is_global()}
    return own.union(*map(_names_used, table.get_children()))
