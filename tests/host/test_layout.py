"""The folders of userspace/ depend on each other one way, as docs/architecture.md draws it."""

import graphlib
import re
from collections import defaultdict

import pytest

from support.paths import SOURCE

USERSPACE = SOURCE / "userspace"

# What each folder may include besides itself. "kmod" is the kernel's ABI and hooks.
MAY_INCLUDE = {
    "include": "",
    "base": "",
    "model": "base",
    "analysis": "base model",
    "formats": "base model",
    "formats/perfetto": "base model analysis",
    "report": "base model analysis formats",
    "system": "base model",
    "record": "include base model analysis formats system kmod",
    "counters": "include base model formats system",
    "library": "include base model system record counters kmod",
    "tools": "include base model analysis formats report system record counters",
    "examples": "include",
}


def includes(source):
    """Each (file, header) in which both are ours, however the directive spells the header."""
    userspace = source / "userspace"
    for file in sorted(userspace.rglob("*")):
        if file.suffix not in (".c", ".h", ".cpp", ".hpp"):
            continue
        for name in re.findall(r'(?m)^\s*#\s*include\s*["<](.+?)[">]', file.read_text()):
            places = (file.parent, userspace, userspace / "include", source / "kmod")
            found = [place / name for place in places if (place / name).is_file()]
            if found:
                yield file, found[0].resolve()


def top_folder(path, source):
    parts = path.relative_to(source).parts
    return parts[1] if parts[0] == "userspace" else parts[0]


def forbidden_includes(source):
    for file, header in includes(source):
        own = top_folder(file, source)
        subfolder = file.parent.relative_to(source / "userspace").as_posix()
        allowed = MAY_INCLUDE.get(subfolder, MAY_INCLUDE[own]).split()
        if top_folder(header, source) not in (own, *allowed):
            yield f"{file.relative_to(source)} includes {header.relative_to(source)}"


def order_targets(source):
    """Raises CycleError. A folder without a CMakeLists.txt is part of the target above it."""
    def target(path):
        return next((folder for folder in path.parents if (folder / "CMakeLists.txt").exists()
                     and folder != source), path.parent)

    uses = defaultdict(set)
    for file, header in includes(source):
        uses[target(file)] |= {target(header)} - {target(file)}
    return list(graphlib.TopologicalSorter(uses).static_order())


def test_there_are_at_most_twelve_folders_and_each_has_a_rule():
    folders = {path.name for path in USERSPACE.iterdir() if path.is_dir()}
    assert len(folders) <= 12
    assert folders == {name.split("/")[0] for name in MAY_INCLUDE}


def test_every_include_keeps_the_order_of_the_folders():
    assert list(forbidden_includes(SOURCE)) == []


def test_no_subfolders_include_each_other_in_a_circle():
    order = order_targets(SOURCE)
    assert order.index(USERSPACE / "record/publisher") < order.index(USERSPACE / "record/session")


def tree(source, files):
    for name, text in files.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(text)
    return source


@pytest.mark.parametrize("folder, directive", [
    ("model", "<shim_abi.h>"), ("analysis", '"system/host/cpus.hpp"'),
    ("formats/csv", '"../../system/host/cpus.hpp"'), ("report/top", "<system/host/cpus.hpp>")])
def test_an_include_against_the_order_is_found(folder, directive, tmp_path):
    source = tree(tmp_path, {"kmod/shim_abi.h": "", "userspace/system/host/cpus.hpp": "",
                             f"userspace/{folder}/bad.cpp": f"#include {directive}\n"})
    assert len(list(forbidden_includes(source))) == 1


def test_a_circle_of_subfolders_is_found(tmp_path):
    source = tree(tmp_path, {"userspace/record/a/a.hpp": '#include "record/b/b.hpp"\n',
                             "userspace/record/b/b.hpp": '#include "record/a/a.hpp"\n'})
    with pytest.raises(graphlib.CycleError):
        order_targets(source)
