"""Read the port and the path mappings from the run configurations, and repair the mappings."""

import os
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from pathlib import Path

from tfsm.common.errors import UsageError
from tfsm.hook.protocol.job import CODE, LIBRARY, Mappings
from tfsm.ide.mappings import as_opened, collapse, local_path
from tfsm.project.schema import Settings


class Configuration:
    """One run configuration, found by its type, so that users may rename it."""

    NAME: str
    TYPE: str

    def __init__(self, project: Path) -> None:
        self.project = project
        self.file = project / ".run" / f"{self.NAME}.run.xml"
        if not self.file.exists():
            others = (f for f in _files(project) if self.TYPE.encode() in f.read_bytes())
            self.file = next(others, self.file)
        self.root = _parse(self.file)
        element = self.root.find(f"configuration[@type='{self.TYPE}']")
        if element is None:
            raise _damaged(self.file, f"it has no configuration of type {self.TYPE}")
        self.element = element

    @property
    def port(self) -> int:
        name, text = self._port_text()
        if not (text.isascii() and text.isdecimal() and 1 <= int(text) <= 65535):
            raise _damaged(self.file, f"{name} must give a port from 1 to 65535, not {text!r}")
        return int(text)

    def drifted(self, wanted: dict[str, Path]) -> bool:
        raise NotImplementedError

    def repair(self, wanted: dict[str, Path]) -> None:
        self._set_mappings(wanted)
        ET.indent(self.root)
        partial = self.file.with_suffix(".partial")
        partial.write_bytes(ET.tostring(self.root, encoding="utf-8") + b"\n")
        partial.replace(self.file)

    def _port_text(self) -> tuple[str, str]:
        raise NotImplementedError

    def _set_mappings(self, wanted: dict[str, Path]) -> None:
        raise NotImplementedError

    def _option(self, name: str) -> ET.Element:
        return _child(self.element, "option", name=name)

    def _points_to(self, local_root: str, folder: Path) -> bool:
        path = local_path(local_root, self.project)
        return os.path.exists(path) and folder.samefile(path)


class DebugServer(Configuration):
    NAME = "Debug Server"
    TYPE = "PyRemoteDebugConfigurationType"

    def drifted(self, wanted: dict[str, Path]) -> bool:
        return bool(self._stale(wanted)) or set(wanted) != {remote for remote, _ in self._ours()}

    def mappings(self) -> Mappings:
        """Remote to local, without folders that are gone, where no breakpoint can be."""
        project = as_opened(self.project)
        found = (
            (remote, local_path(m.get("local-root", ""), project)) for remote, m in self._ours()
        )
        return [(remote, local.as_posix()) for remote, local in found if os.path.isdir(local)]

    def _port_text(self) -> tuple[str, str]:
        return "PORT", self._option("PORT").get("value", "").strip()

    def _set_mappings(self, wanted: dict[str, Path]) -> None:
        for mapping in self._stale(wanted):
            self._list().remove(mapping)
        kept = {remote for remote, _ in self._ours()}
        for remote, local in wanted.items():
            if remote not in kept:
                attributes = {"local-root": collapse(local, self.project), "remote-root": remote}
                ET.SubElement(self._list(), "mapping", attributes)

    def _list(self) -> ET.Element:
        block = _child(self.element, "PathMappingSettings")
        return _child(_child(block, "option", name="pathMappings"), "list")

    def _ours(self) -> Iterator[tuple[str, ET.Element]]:
        for mapping in self._list().findall("mapping"):
            remote = mapping.get("remote-root", "").rstrip("/")
            if remote == CODE or remote.startswith(LIBRARY):
                yield remote, mapping

    def _stale(self, wanted: dict[str, Path]) -> list[ET.Element]:
        return [
            mapping
            for remote, mapping in self._ours()
            if remote not in wanted
            or not self._points_to(mapping.get("local-root", ""), wanted[remote])
        ]


class DapAttach(Configuration):
    """It has room for one mapping, the source folder's."""

    NAME = "Attach to debugpy"
    TYPE = "PythonDapAttachConfiguration"

    def drifted(self, wanted: dict[str, Path]) -> bool:
        local, remote = (self._option(n).get("value", "") for n in ("localRoot", "remoteRoot"))
        return remote.rstrip("/") != CODE or not self._points_to(local, wanted[CODE])

    def _port_text(self) -> tuple[str, str]:
        return "remoteAddress", self._option("remoteAddress").get("value", "").rpartition(":")[2]

    def _set_mappings(self, wanted: dict[str, Path]) -> None:
        self._option("localRoot").set("value", collapse(wanted[CODE], self.project))
        self._option("remoteRoot").set("value", CODE)


def for_debugger(settings: Settings) -> Configuration:
    return (DapAttach if settings.debugger == "debugpy" else DebugServer)(settings.project)


def unknown_modules(project: Path) -> set[str]:
    """Module names in the configurations that the IDE will not find."""
    known = {file.stem for file in project.glob(".idea/*.iml")}
    if not known:  # no IDE has opened the project yet
        return set()
    named = {m.get("name", "") for file in _files(project) for m in _parse(file).iter("module")}
    return named - known


def _files(project: Path) -> list[Path]:
    return sorted(project.glob(".run/*.run.xml"))


def _parse(file: Path) -> ET.Element:
    parser = ET.XMLParser(target=ET.TreeBuilder(insert_comments=True))
    try:
        return ET.parse(file, parser).getroot()
    except (OSError, ET.ParseError) as error:
        raise _damaged(file, str(getattr(error, "strerror", error))) from None


def _child(parent: ET.Element, tag: str, **attributes: str) -> ET.Element:
    """Find it, or add it before the closing <method>."""
    for child in parent.findall(tag):
        if attributes.items() <= child.attrib.items():
            return child
    child = ET.Element(tag, attributes)
    parent.insert(len(parent) - len(parent.findall("method")), child)
    return child


def _damaged(file: Path, why: str) -> UsageError:
    return UsageError(
        f".run/{file.name}: {why}. Fix it in Run > Edit Configurations, or restore it from git."
    )
