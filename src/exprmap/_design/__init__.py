"""The design of the experiment, settled once and read by every test."""

from exprmap._design.design import Block, StudyDesign, copied_from, shuffle_note, tell_design
from exprmap._design.sheet import Annotation, Sheet

__all__ = [
    "Annotation",
    "Block",
    "Sheet",
    "StudyDesign",
    "copied_from",
    "shuffle_note",
    "tell_design",
]
