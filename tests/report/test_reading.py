"""The readers' warnings reach the report."""

import json

import numpy as np
import pandas as pd
import pytest

import exprmap as em


def test_warnings_travel_to_the_page_without_cells_or_folders(tmp_path):
    names = [f"s{n}" for n in range(7)]
    values = np.random.default_rng(0).normal(8, 1, (60, 7))
    pd.DataFrame(values, [f"g{n}" for n in range(60)], names).to_csv(tmp_path / "data.csv")
    sheet = pd.DataFrame({"sample": names[:6], "MRN": [81, 92, 73, 64, 55, "ask Dr Okafor"]})
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    with pytest.warns(em.ExprmapWarning) as told:
        adata = em.read(tmp_path / "data.csv", samples=tmp_path / "sheet.csv")
    assert any("Okafor" in str(warning.message) for warning in told)

    em.write(adata, tmp_path / "data.h5ad")
    em.report.save(em.report.analyze(em.read(tmp_path / "data.h5ad")), tmp_path / "out")
    findings = json.loads((tmp_path / "out" / "findings.json").read_text())
    (finding,) = (each for each in findings if each["id"] == "reading")
    assert finding["status"] == "warning"
    assert "no row for 1 sample: 's6'" in finding["detail"]
    page = next((tmp_path / "out").glob("*.html")).read_text()
    assert "Okafor" not in page
    assert str(tmp_path) not in page
