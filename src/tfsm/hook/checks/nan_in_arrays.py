"""fit() is given arrays with a NaN, which only stock layers would meet, and in no known step."""

from __future__ import annotations

from typing import Any

from ..data import arrays
from ..data.arrays import Given
from ..findings.finding import Finding
from ..model import places
from ..tracing import library_code
from .check import Check, Results
from .evidence import bad_input


class NanInArrays(Check):
    rule, needs_all_rules = "nan", False

    def on_start(self, model: Any, given: Given) -> Results:
        if not (self.run.mode.examines and given.arguments.get("shuffle", True) and model.built):
            return
        training = Given({name: given.arguments.get(name) for name in ("x", "y")})
        for table in arrays.given_tables(training):
            where, is_whole_column = arrays.flaws(table)
            if where and library_code.is_stock(model):
                given.has_flaws = True
                cause = f"It came in with the input data: {where}."
                finding = Finding("The data would make the loss NaN", cause, places.current())
                yield bad_input.with_fix(finding, is_whole_column)
                return
