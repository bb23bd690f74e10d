from types import SimpleNamespace

import pandas as pd

from exprmap.report._modules import gene_sets


def test_a_saved_result_names_no_direction_in_which_nothing_leads(monkeypatch):
    monkeypatch.setattr(gene_sets, "leading_contrasts", lambda _: [SimpleNamespace(contrast="b")])
    monkeypatch.setattr(gene_sets, "is_result", lambda *_: True)
    monkeypatch.setattr(gene_sets, "compared", lambda _: "b")
    table = pd.DataFrame(
        {"group": ["b", "c"], "label": ["growth", "repair"], "direction": ["up", "down"]}
    ).assign(overlap=100)
    # h5ad stores repeated text as categories.
    saved = table.astype({"direction": "category"})
    assert list(gene_sets._moving(None, saved)) == list(gene_sets._moving(None, table))
