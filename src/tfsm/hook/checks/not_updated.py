"""A weight with its first, random value takes part in the model, and nothing trains it."""

from __future__ import annotations

from ..findings.finding import Finding
from ..rerun import roles
from ..rerun.snapshot import key_of
from .check import Check, Results
from .evidence.step_facts import StepFacts
from .no_gradient import LEAST, PATIENCE, listed

RULE = "not-updated"
LONGEST_ACCUMULATION = 100  # steps whose gradients may be gathered for one update


class NotUpdated(Check):
    rule = RULE

    def on_first_batches(self, facts: StepFacts) -> Results:
        yield from filter(None, [_left_out(facts) or _never_applied(facts)])


def _left_out(facts: StepFacts) -> Finding | None:
    flow, calls = facts.flow, facts.log.layers
    at_rest = [call.layer for call in calls if call.training is False or not call.layer.trainable]
    meant = {key_of(weight) for layer in at_rest for weight in layer.weights}
    meant |= {key_of(weight) for call in calls for weight in call.layer.non_trainable_weights}
    trained = facts.bits(facts.trained)
    for taken in facts.log.taken:
        left = {key_of(variable): variable for variable in taken.watched}
        weights = [
            variable
            for key, variable in left.items()
            if not (key in facts.trained or key in facts.learning or key in meant)
            and roles.is_fresh(key)
            and any(flow.origins(loss) & flow.bit(key) for loss in taken.targets)
            and flow.in_series(flow.bit(key), trained)  # a teacher runs beside the student
        ]
        if any(len(weight.shape) > 1 for weight in weights):
            damage = f"{listed(weights, 'take')} part in the loss, with no update"
            cause = "This gradient's list of weights lacks what is used but never updated."
            fix = (
                "Read trainable_weights after every layer is built, and from all of them. "
                "To freeze a layer, set trainable = False."
            )
            return Finding(damage, cause, taken.stack, RULE, fix, PATIENCE, LEAST)
    return None


def _never_applied(facts: StepFacts) -> Finding | None:
    keys = [key for key in facts.trained if key in facts.learning and key in facts.unmoved]
    if not (weights := [facts.trained[key] for key in keys if roles.is_fresh(key)]):
        return None
    damage = f"{listed(weights, 'get')} a gradient, with no update"
    cause = "No value has changed since the first step."
    fix = "Give the gradients to the optimizer's apply_gradients."
    return Finding(damage, cause, facts.log.stack, RULE, fix, LONGEST_ACCUMULATION, 2 * PATIENCE)
