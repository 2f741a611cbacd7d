"""Imports chosen modules straight from a wheel, with stand-ins for all that they import and we lack or do not need."""

import sys
import zipfile
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType


class StandInType(type):
    """Can be subclassed, subscripted, called, used as a decorator or named in an annotation."""

    def __getattr__(cls, name):
        return stand_in(name)

    def __getitem__(cls, _):
        return cls

    def __call__(cls, *args, **kwargs):
        decorating = len(args) == 1 and not kwargs and callable(args[0])
        return args[0] if decorating else cls

    def __bool__(cls):
        return False

    def __iter__(cls):
        return iter(())


def stand_in(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return StandInType(name, (), {"__get_pydantic_core_schema__": classmethod(lambda *_: {"type": "any"})})


class WheelImporter:
    def __init__(self, wheel, real):
        self.wheel = zipfile.ZipFile(wheel)
        self.real = real
        self.stood_in = set()

    def find_spec(self, name, path, target=None):
        top = name.partition(".")[0]
        importer = sys._getframe(1)
        while importer.f_code.co_filename.startswith("<frozen"):
            importer = importer.f_back
        from_wheel = importer.f_code.co_filename.startswith(self.wheel.filename)
        needed = top in sys.stdlib_module_names or top in ("msgspec", "numpy", "pydantic", "pydantic_core")
        if name in self.real or top in self.stood_in or (from_wheel and not needed):
            self.stood_in.add(top)
            return ModuleSpec(name, self, is_package=name not in self.real)

    def create_module(self, spec):
        return ModuleType(spec.name)

    def member(self, name):
        return import_module(name) if name in self.real else stand_in(name.rpartition(".")[2])

    def exec_module(self, module):
        if module.__name__ not in self.real:
            module.__getattr__ = lambda name: self.member(f"{module.__name__}.{name}")
            return
        path = module.__name__.replace(".", "/") + ".py"
        exec(compile(self.wheel.read(path), f"{self.wheel.filename}/{path}", "exec"), module.__dict__)


def use_wheel(wheel, real):
    importer = WheelImporter(wheel, real)
    importer.stood_in.add(real[0].partition(".")[0])
    sys.meta_path.insert(0, importer)
