"""A Jinja extension for hooks/post_gen_project.py, which needs the tool in src/."""

import os

from jinja2 import Environment
from jinja2.ext import Extension


class TemplateFolder(Extension):
    """A hook is rendered in the template's folder. cruft gives it no other way to find that."""

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        environment.globals["template_folder"] = os.getcwd
