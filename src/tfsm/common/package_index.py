"""The index that the user's pip asks."""

from typing import Any

from tfsm.common import pip_config


def client() -> Any:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT, PyPISimple

    pip = pip_config.read()
    index = PyPISimple(pip.get("index-url", PYPI_SIMPLE_ENDPOINT))
    index.s.verify = pip.get("cert", True)
    return index
