"""Finds what the modules of one of our own packages export, so that a new module needs no listing."""

import pkgutil
from collections.abc import Iterable
from importlib import import_module
from typing import TypeVar

T = TypeVar("T")


def exported_below(package: str, folders: Iterable[str], kind: type[T]) -> list[T]:
    """Each module-level value of this type, in the order of the modules' names."""
    modules = [import_module(each.name) for each in pkgutil.walk_packages(folders, f"{package}.")]
    values = (value for module in modules for value in vars(module).values())
    return list({id(value): value for value in values if type(value) is kind}.values())
