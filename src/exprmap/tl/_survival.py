from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import Mask, Results, circular_choice, select, tool
from exprmap._design import Sheet
from exprmap._design.sheet import follow_up, survival_pairs
from exprmap._provenance import stored_params
from exprmap._utils.checks import one_of
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import counted, inform, warn
from exprmap.core.stats.crosstab import is_nested
from exprmap.core.stats.survival import hazard_ratios, kaplan_meier, log_rank, median_time


@tool
def survival(
    adata: AnnData,
    groupby: str,
    time: str | None = None,
    event: str | None = None,
    *,
    unit: str | None = None,
    reference: str | None = None,
    mask_obs: Mask = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Compare the survival of groups: Kaplan-Meier curves, the log-rank test and hazard ratios.

    Each patient counts once, in the group that holds most of their samples and with their longest
    follow-up. A patient who is evenly divided between groups is left out.

    Parameters
    ----------
    {adata}
    groupby
        The column with the clusters or labels.
    time
        The column with the time to the event, or to the end of follow-up. By default, it and
        ``event`` are the design's, or are recognised by their headings.
    event
        The column that tells an event from a censored time: 1 and 0, 2 and 1, ``True`` and
        ``False``, yes and no, or dead and alive.
    unit
        The column that names the patient. By default, one with such a heading, or the design's
        unit; ``"none"`` counts every sample.
    reference
        The group to which the hazard ratios compare; by default the one with the most events.
    {mask_obs}
    {key_added}
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``uns["survival"]``, with the log-rank test's ``p_value``, the number of patients
        left out as ``n_divided``, and the tables of :func:`exprmap.get.survival`.

    See Also
    --------
    exprmap.get.survival : The results as a table.
    exprmap.pl.survival : Draw Kaplan-Meier curves.
    exprmap.tl.consensus : Find clusters, and how many there are.

    Examples
    --------
    The bundled data has no follow-up, so these times are invented.

    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()
    >>> adata.obs["months"] = list(range(1, 33)) * 4
    >>> adata.obs["died"] = adata.obs["months"] < 25
    >>> em.tl.survival(adata, "lineage", "months", "died")
    >>> em.get.survival(adata)[["group", "n", "n_events", "median"]]
      group   n  n_events  median
    0     B  95        72    16.0
    1     T  33        24    17.0
    """
    items = select(adata, axis="obs", groupby=groupby, mask_obs=mask_obs)
    key, sheet = items.key("survival", key_added), Sheet(items)
    if time is None or event is None:
        pairs = (pair for pair in survival_pairs(sheet) if time in (None, pair[0]))
        time, event = next((pair for pair in pairs if event in (None, pair[1])), ("", ""))
        if not time:
            raise UnsuitableDataError("No survival data was recognised. Name `time` and `event`.")
    grouping = sheet.recorded(items.source)
    if grouping.kind == "quantity":
        raise UnsuitableDataError(f"'{grouping.name}' is a quantity. Cut it into groups first.")
    samples = follow_up(sheet, time, event).assign(group=grouping.codes)
    unit = _patient_column(sheet, samples) if unit is None else unit
    unit = "" if unit == "none" and unit not in items.frame else unit
    own = -1 - np.arange(len(items))
    named = sheet.recorded(unit).codes if unit else own
    patients, n_divided = _patients(samples.assign(patient=np.where(named >= 0, named, own)))
    if n_divided:
        warn(
            f"Survival leaves out {counted(n_divided, 'patient')} evenly divided between groups "
            f"of '{grouping.name}'."
        )
    used, groups = np.unique(patients["group"], return_inverse=True)
    times, events = patients["time"].to_numpy(), patients["event"].to_numpy()
    if not (2 <= len(used) < len(patients) and events.any()):
        raise UnsuitableDataError(
            f"Survival needs two groups of '{grouping.name}' with replicates, and an event. "
            f"It has {counted(len(used), 'group')}, {counted(len(patients), 'patient')} and "
            f"{counted(int(events.sum()), 'event')}."
        )
    inform(f"Comparing '{time}' among {counted(len(patients), 'patient')}.")

    names, n_events = grouping.levels[used].tolist(), np.bincount(groups, events).astype(int)
    reference = names[n_events.argmax()] if reference is None else str(reference)
    ratios = hazard_ratios(
        times, events, groups, names.index(one_of("reference", reference, names))
    )
    curves = {
        name: kaplan_meier(times[groups == k], events[groups == k]) for k, name in enumerate(names)
    }
    table = pd.DataFrame({"group": names, "n": np.bincount(groups), "n_events": n_events})
    table["median"] = [median_time(curve) for curve in curves.values()]
    p_value = log_rank(times, events, groups)
    if choice := circular_choice(items, event) or circular_choice(items, time):
        warn(f"There are no p-values, as the difference is inflated by {choice.basis}.")
        p_value = ratios["p_value"] = np.nan
    results = Results(
        items,
        key,
        "survival",
        groupby=grouping.name,
        time=time,
        event=event,
        unit=unit,
        reference=reference,
    )
    results.summary(
        table=table.join(ratios),
        curves=pd.concat(curves, names=["group"]).reset_index("group"),
        p_value=p_value,
        n_divided=n_divided,
    )
    return results.commit(copy)


def _patient_column(sheet: Sheet, samples: pd.DataFrame) -> str:
    """Name the subjects, or else the design's unit if each of its levels has one fate."""
    subjects = [name for name in sheet.names if sheet[name].meaning == "subject"]
    if subjects := [name for name in subjects if sheet[name].repeated]:
        return max(subjects, key=lambda name: len(sheet[name].levels))
    unit = stored_params(sheet.items.adata, "design").get("unit")
    return unit if unit and is_nested(sheet[unit].codes, pd.factorize(samples["time"])[0]) else ""


def _patients(samples: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """Return a row for each patient with a fate and a main group, and count those without one."""
    fates = (
        samples.dropna().sort_values(["time", "event"]).groupby("patient")[["time", "event"]].last()
    )
    votes = samples[(samples["group"] >= 0) & samples["patient"].isin(fates.index)]
    counts = votes.groupby(["patient", "group"]).size()
    main = counts[counts == counts.groupby("patient").transform("max")].reset_index("group")
    clear = main[~main.index.duplicated(keep=False)]
    return fates.join(clear["group"], how="inner"), main.index.nunique() - len(clear)
