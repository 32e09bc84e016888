"""Run and debug SageMaker training jobs. `tfsm update` replaces this folder.

Containers import this file too, so it keeps to the standard library of Python 3.9.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

__all__ = ["__version__"]
__version__ = "0.3.0"

# Each released import name: the module that it now means, then any that took a part of it.
_OLD_NAMES = {
    "tfsm.archives": [".common.archives"],
    "tfsm.aws": [".common.aws"],
    "tfsm.board": [".commands.tensorboard"],
    "tfsm.bootstrap": [".project.bootstrap"],
    "tfsm.cache": [".common.cache"],
    "tfsm.clean": [".commands.clean"],
    "tfsm.cli": [".commands.cli", ".hook.shared.options"],
    "tfsm.commands.cli": [".commands.cli", ".commands.job"],
    "tfsm.doctor": [".commands.doctor"],
    "tfsm.engine.images": [".engine.images", ".project.training_image"],
    "tfsm.errors": [".common.errors"],
    "tfsm.hook.attach": [".hook.debugger.attach"],
    "tfsm.hook.console": [".hook.shared.console", ".hook.private.patches"],
    "tfsm.hook.contract": [".hook.boot.contract"],
    "tfsm.hook.debugger.values": [".hook.debugger.values"],
    "tfsm.hook.dump": [".hook.debugger.dump"],
    "tfsm.hook.failures": [".hook.debugger.failures"],
    "tfsm.hook.functions": [".hook.tracing.functions"],
    "tfsm.hook.imports": [".hook.boot.imports"],
    "tfsm.hook.job": [".hook.shared.job"],
    "tfsm.hook.keras_private": [".hook.private.keras_private"],
    "tfsm.hook.lifeline": [".hook.boot.lifeline"],
    "tfsm.hook.nan": [".hook.rules.nan"],
    "tfsm.hook.nan.eager_guard": [".hook.retired.steps"],
    "tfsm.hook.nan.evidence": [".hook.replay.evidence"],
    "tfsm.hook.nan.graph_guard": [".hook.retired.steps"],
    "tfsm.hook.nan.origin": [".hook.rules.nan"],
    "tfsm.hook.nan.session_guard": [".hook.retired.steps", ".hook.steps.session_step"],
    "tfsm.hook.nan.values": [".hook.debugger.values"],
    "tfsm.hook.pipelines": [".hook.replay.pipelines", ".hook.retired.pipelines"],
    "tfsm.hook.places": [".hook.debugger.places"],
    "tfsm.hook.private.keras_private": [".hook.private.keras_private", ".hook.retired.steps"],
    "tfsm.hook.private.pydevd_private": [".hook.private.pydevd_private", ".hook.private.pausing"],
    "tfsm.hook.pydevd_private": [".hook.private.pydevd_private"],
    "tfsm.hook.replay.evidence": [".hook.replay.evidence", ".hook.replay.rerun"],
    "tfsm.hook.replay.pipelines": [".hook.replay.pipelines", ".hook.retired.pipelines"],
    "tfsm.hook.replay.rounding": [".hook.retired.functions"],
    "tfsm.hook.replay.values": [
        ".hook.debugger.values",
        ".hook.replay.names",
        ".hook.retired.functions",
    ],
    "tfsm.hook.rounding": [".hook.retired.functions"],
    "tfsm.hook.rules.nan": [".hook.rules.nan", ".hook.retired.steps"],
    "tfsm.hook.rules.nan.eager_guard": [".hook.retired.steps"],
    "tfsm.hook.rules.nan.graph_guard": [".hook.retired.steps"],
    "tfsm.hook.rules.nan.origin": [".hook.rules.nan"],
    "tfsm.hook.rules.nan.session_guard": [".hook.retired.steps", ".hook.steps.session_step"],
    "tfsm.hook.runner": [".hook.boot.runner"],
    "tfsm.hook.sessions": [".hook.steps.compat_v1"],
    "tfsm.hook.state": [".hook.shared.state"],
    "tfsm.hook.steps": [
        ".hook.steps",
        ".hook.steps.counting",
        ".hook.shared.state",
        ".hook.retired.steps",
    ],
    "tfsm.hook.steps.counting": [".hook.steps.counting", ".hook.retired.steps"],
    "tfsm.hook.steps.view": [".hook.steps.view", ".hook.retired.steps"],
    "tfsm.hook.stops": [".hook.debugger.stops"],
    "tfsm.hook.supervisor": [".hook.boot.supervisor", ".hook.boot.stopper"],
    "tfsm.hook.tf_features": [".hook.boot.tf_features"],
    "tfsm.hook.tf_private": [".hook.private.tf_private"],
    "tfsm.hook.traces": [".hook.tracing.traces"],
    "tfsm.hook.tracing.functions": [".hook.tracing.functions", ".hook.retired.functions"],
    "tfsm.hook.tracing.pipelines": [".hook.replay.pipelines"],
    "tfsm.hook.variables_pane": [
        ".hook.debugger.variables_pane",
        ".hook.steps.view",
        ".hook.retired.steps",
    ],
    "tfsm.hook.warm": [".hook.boot.preload"],
    "tfsm.hyperparameters": [".project.hyperparameters"],
    "tfsm.ide.run_configs": [".ide.run_configs", ".ide.mappings"],
    "tfsm.interrupts": [".common.interrupts"],
    "tfsm.mnist": ["fetch_mnist"],
    "tfsm.not_pydevd": [".common.not_pydevd"],
    "tfsm.pip_config": [".common.pip_config"],
    "tfsm.requirements": [".project.requirements"],
    "tfsm.runs": [".project.runs", ".project.outputs"],
    "tfsm.settings": [".project.settings"],
    "tfsm.targets": [".targets", ".targets.choice", ".commands.job"],
    "tfsm.targets.cloud": [".targets.cloud", ".targets.cloud.submit"],
    "tfsm.targets.cloud_job": [".targets.cloud.watch"],
    "tfsm.targets.container": [".targets.container", ".targets.container.cold"],
    "tfsm.targets.jobs": [".targets.description", ".targets.outcome", ".common"],
    "tfsm.targets.local_mode": [".targets.container.local_mode"],
    "tfsm.targets.process": [".targets.process", ".targets.process.direct"],
    "tfsm.targets.sdk_child": [".targets.container.sdk_child"],
    "tfsm.targets.session": [".targets.container.attend"],
    "tfsm.targets.spare": [".targets.container.spare"],
    "tfsm.targets.tee": [".targets.process.tee"],
    "tfsm.transcript": [".targets.transcript"],
}


class _OldNameLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        """An old name gives the module itself, so a change through either name shows in both."""
        successor = _OLD_NAMES[self.name][0]
        if f"tfsm{successor}" == self.name:
            super().exec_module(module)
        else:
            module = sys.modules[self.name] = importlib.import_module(successor, "tfsm")
        aliases = [old for old, homes in _OLD_NAMES.items() if homes[0] == successor]
        others = [other for old in aliases for other in _OLD_NAMES[old][1:]]
        children = {n.rpartition(".")[2]: n for n in _OLD_NAMES if n.rpartition(".")[0] in aliases}
        if children:  # it was a package
            vars(module).setdefault("__path__", [])

        def find_elsewhere(name: str) -> object:
            if name in children:
                return importlib.import_module(children[name])
            # `from package import submodule` asks here first, and must not import the others.
            is_submodule = PathFinder.find_spec(name, vars(module).get("__path__", []))
            for other in () if name.startswith("__") or is_submodule else others:
                if name in vars(home := importlib.import_module(other, "tfsm")):
                    return vars(home)[name]
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = find_elsewhere


class _OldNameFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _OLD_NAMES:
            return None
        new = importlib.util.resolve_name(_OLD_NAMES[name][0], "tfsm")
        spec = PathFinder.find_spec(name, path) if new == name else importlib.util.find_spec(new)
        if not (spec and spec.origin):
            return None
        loader = _OldNameLoader(name, spec.origin)
        return importlib.util.spec_from_file_location(name, spec.origin, loader=loader)


sys.meta_path.insert(0, _OldNameFinder())
