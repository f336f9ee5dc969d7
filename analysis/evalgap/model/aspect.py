"""The aspects of an agent that a change can alter."""

from enum import StrEnum


class Aspect(StrEnum):
    """In the order in which a report lists them."""

    AGENT = "agent"
    """That it exists, and its name."""
    INSTRUCTIONS = "instructions"
    DESCRIPTION = "description"
    """Of an agent or a tool. A model chooses by it."""
    MODEL = "model"
    MODEL_SETTINGS = "model_settings"
    OUTPUT_TYPE = "output_type"
    ARGUMENTS = "arguments"
    TOOL = "tool"
    GUARDRAIL = "guardrail"
    APPROVAL = "approval"
    HANDOFF = "handoff"
    STEP = "step"
    EDGE = "edge"
    SETTING = "setting"
    """Any other argument of the agent."""
    CODE = "code"
    """Of a tool or step, with the functions that it calls."""

    @property
    def label(self) -> str:
        return self.replace("_", " ")

    @property
    def is_prose(self) -> bool:
        return self in (Aspect.INSTRUCTIONS, Aspect.DESCRIPTION)

    @property
    def steers_the_model(self) -> bool:
        return self.is_prose or self in (
            Aspect.MODEL,
            Aspect.MODEL_SETTINGS,
            Aspect.OUTPUT_TYPE,
            Aspect.ARGUMENTS,
        )
