"""The source files of components from outside lcx, and keeping what runs equal to what those files hold."""

import ast
import hashlib
import importlib
import inspect
import site
import struct
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.util import cache_from_source, find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import lcx
from lcx.core.seeds import digest

_LCX = Path(lcx.__file__).parent.absolute()
_hash_at_import: dict[Path, str] = {}
"""Python imports a module once, so this is process-wide, as `sys.modules` is."""


def import_target(target: str, user_folders: Sequence[Path]) -> Any:
    """What a `_target_` names. It may lie in a --config-dir, or in the current folder as under `python -m lcx`."""
    if target.startswith("lcx."):
        return resolve_name(target)
    sys.path.extend([folder for folder in map(str, _import_folders(user_folders)) if folder not in sys.path])
    _forget_edited_modules()
    if any(_is_edited_since_import(file) for file in _note_files(_resolve(target), user_folders)):
        _forget_own_modules()
        _note_files(_resolve(target), user_folders)
    return resolve_name(target)


def _resolve(target: str) -> Any:
    """`resolve_name`, which by itself reports a submodule that fails to import as a missing attribute."""
    try:
        return resolve_name(target)
    except AttributeError as error:
        if inspect.ismodule(error.obj) and "__path__" in vars(error.obj):
            submodule = f"{error.obj.__name__}.{error.name}"
            if f"{target}.".startswith(f"{submodule}.") and find_spec(submodule):
                importlib.import_module(submodule)
        raise


def _note_files(found: Any, user_folders: Sequence[Path]) -> list[Path]:
    """Record the hashes of an imported target's files. Returns the user's own files that had none yet."""
    targets = found.values() if isinstance(found, Mapping) else [found]
    new = [file for each in targets for file in source_files(each, user_folders) if file not in _hash_at_import]
    _hash_at_import.update({file: _hash_of(file) for file in new})
    return [file for file in new if not is_installed(file)]


def _is_edited_since_import(file: Path) -> bool:
    """Whether a module's source has another time or size than its bytecode records (PEP 552)."""
    bytecode = Path(cache_from_source(str(file)))
    status = file.stat()
    header = bytecode.read_bytes()[4:16] if bytecode.is_file() else b""
    is_by_time = header.startswith(bytes(4))
    return is_by_time and header[4:] != struct.pack("<II", int(status.st_mtime) % 2**32, status.st_size % 2**32)


def _forget_edited_modules() -> None:
    """If a user has edited a component since this process imported it, have the next import read it again.

    Otherwise a notebook or a grid would run the old code, and record the new file.
    """
    if not all(file.is_file() and _hash_of(file) == _hash_at_import[file] for file in _own_files()):
        _forget_own_modules()


def _forget_own_modules() -> None:
    """All of them, since each may hold on to another's classes."""
    names = {str(file) for file in _own_files()}
    for name, module in list(sys.modules.items()):
        if name != "__main__" and inspect.getattr_static(module, "__file__", None) in names:
            del sys.modules[name]
    for file in _own_files():
        del _hash_at_import[file]
    importlib.invalidate_caches()


def _own_files() -> list[Path]:
    return [file for file in _hash_at_import if not is_installed(file)]


def source_files(target: Callable[..., Any], user_folders: Sequence[Path]) -> list[Path]:
    """The file that defines `target`, and then the user's own files that it imports, directly or not.

    Those lie beside it or in a folder that is searched for components. The list is empty for lcx's own classes, and
    for one typed into a notebook.
    """
    module = sys.modules.get(getattr(target, "__module__", ""))
    if module is None or not getattr(module, "__file__", None):
        return []
    first = Path(inspect.getfile(module))
    if first.is_relative_to(_LCX) or not first.is_file():
        return []
    depth = len(module.__package__.split(".")) if module.__package__ else 0
    roots = [first.parents[depth], *_import_folders(user_folders)]
    files = [first]
    for file in files:  # which grows
        for imported in _imported_by(file, roots):
            is_library = is_installed(imported) and not (depth and imported.is_relative_to(first.parent))
            if not (imported in files or is_library or imported.is_relative_to(_LCX)):
                files.append(imported)
    return files


def source_hashes(key: str, files: Sequence[Path]) -> dict[str, str]:
    """The hash of a component's own file, under `key`, and one of all the others, under `key`.imports."""
    hashes = [_hash_at_import.get(file) or _hash_of(file) for file in files]
    own = {key: hashes[0]} if hashes else {}
    return own | ({f"{key}.imports": digest(hashes[1:])} if hashes[1:] else {})


def _import_folders(user_folders: Sequence[Path]) -> list[Path]:
    return [*user_folders, Path.cwd()]


def _imported_by(file: Path, roots: Sequence[Path]) -> Iterator[Path]:
    """The files under `roots` that the import statements of `file` name, wherever in it they stand."""
    try:
        statements = list(ast.walk(ast.parse(file.read_bytes())))
    except (SyntaxError, ValueError):  # a compiled module, or one that is imported only on another Python
        return
    for statement in statements:
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                yield from _files_along(alias.name.split("."), roots)
        elif isinstance(statement, ast.ImportFrom):
            places = file.parents[statement.level - 1 : statement.level] if statement.level else roots
            package = statement.module.split(".") if statement.module else []
            for alias in statement.names:  # each of which may be a module itself
                yield from _files_along([*package, alias.name], places)


def _files_along(parts: Sequence[str], roots: Sequence[Path]) -> Iterator[Path]:
    """Importing a.b runs a/__init__.py, and then a/b.py or a/b/__init__.py."""
    for root in roots:
        for end in range(1, len(parts) + 1):
            path = root.joinpath(*parts[:end])
            yield from (file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file())


def is_installed(file: Path) -> bool:
    return any(map(file.is_relative_to, [*site.getsitepackages(), site.getusersitepackages()]))


def _hash_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
