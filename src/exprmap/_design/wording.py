"""Tells the user which design a test has used."""

from __future__ import annotations

from exprmap._utils.messages import inform, listed
from exprmap.core.stats.replicates import Replicates


def shuffle_note(design: Replicates, noun: str = "sample") -> str:
    """Say what is compared: ``between the 12 levels of 'patient', allowing for 'site'``."""
    if design.unit in design.blocks:
        return f"between whole levels of '{design.unit}', or within those that hold several labels"
    units = f"levels of '{design.unit}'" if design.unit else f"{noun}s"
    blocks = f", within blocks of {listed(design.blocks)}" if design.blocks else ""
    return f"between the {len(design.first_rows):,} {units}{blocks}"


def tell_design(label: str, design: Replicates, noun: str = "sample") -> None:
    """Say which unit or blocks were used, if any."""
    if design.unit or design.blocks:
        inform(f"'{label}' is compared {shuffle_note(design, noun)}.")
