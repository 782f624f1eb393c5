"""Walking input directories, and reporting the files that are skipped."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from custom_nets.errors import InputError
from custom_nets.io.atomic_files import list_visible_children
from custom_nets.io.size_limits import MAX_FILES

MAX_LISTED_NAMES = 3


class SkippedFiles:
    """Files that look like scans and become no case."""

    def __init__(self) -> None:
        self.paths: dict[tuple[Path, str], list[Path]] = defaultdict(list)

    def add(self, paths: Iterable[Path], reason: str) -> None:
        for path in paths:
            self.paths[path.parent, reason].append(path)

    def format_warnings(self) -> Iterator[str]:
        """A long series is named by its first files."""
        for (directory, reason), paths in self.paths.items():
            suffix = f" and {len(paths) - MAX_LISTED_NAMES} more" if len(paths) > 3 * MAX_LISTED_NAMES else ""
            names = ", ".join(path.name for path in (paths[:MAX_LISTED_NAMES] if suffix else paths))
            yield f"Skipped {names}{suffix} in {directory}: {reason}."


def walk_directories(root: Path, should_enter: Callable[[Path], bool]) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each directory once, with its files. Links come last, and none leads above `root`."""
    visited, pending = {*root.resolve().parents}, [root]
    while pending:
        if (directory := pending.pop()).resolve() in visited:
            continue
        visited.add(directory.resolve())
        children = list_visible_children(directory)
        if len(children) > MAX_FILES:
            raise InputError(f"{directory} contains {len(children):,} files; the limit is {MAX_FILES:,}.")
        yield directory, [path for path in children if not path.is_dir()]
        directories = [path for path in reversed(children) if path.is_dir() and should_enter(path)]
        links = [path for path in directories if path.is_symlink()]
        pending = links + pending + [path for path in directories if not path.is_symlink()]
