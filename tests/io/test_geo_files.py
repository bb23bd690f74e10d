import numpy as np
import pytest
from numpy.testing import assert_array_equal

import exprmap as em


def sample(name, platform, rows):
    return (
        f"^SAMPLE = {name}\n!Sample_platform_id = {platform}\n"
        f"!sample_table_begin\nID_REF\tABS_CALL\tVALUE\n{rows}!sample_table_end\n"
    )


FAMILY = (
    "^SERIES = GSE1\n!Series_sample_id = GSM1\n!Series_sample_id = GSM2\n!Series_sample_id = GSM3\n"
    "^PLATFORM = GPL1\n!platform_table_begin\nID\tgene_assignment\n"
    "p2\tNM_2 // MYC // factor\np1\tNM_1 // TP53 // p53\np9\n!platform_table_end\n"
    + sample("GSM1", "GPL1", "p1\tP\t1\np2\tP\t2\n")
    + sample("GSM2", "GPL2", "q1\tP\t9\n")
    + sample("GSM3", "GPL1", "p3\tA\t30\np1\tP\t10\n")
)


def test_data_set_has_every_subset_type(inputs):
    adata = em.read(inputs / "two_subset_types.soft")
    assert list(adata.var_names) == ["001", "NA"]
    assert_array_equal(adata.X, [[1.5, 4], [np.nan, 5], [3, 6]])
    assert adata.obs["disease state"].tolist() == ["tumor", "tumor", "normal"]
    assert adata.obs["stress"].isna().tolist() == [False, True, False]
    assert adata.var["symbol"].tolist() == ["DDR1", "DDR1"]


def test_data_set_has_symbols_only_where_its_identifier_is_one(inputs, saved):
    others = ["AI123456", "W72694", "NM_004321", "--Control", "IMAGE:4711", "17", "p6"]
    symbols = ["LOC100129", "C1orf112", "HLA-A", "1110008F13Rik", "KIAA0101"]
    rows = "".join(f"p{n}\t{name}\t1\n" for n, name in enumerate(others + symbols))
    path = saved(
        "^DATASET = GDS1\n!dataset_table_begin\nID_REF\tIDENTIFIER\tGSM1\n"
        f"{rows}!dataset_table_end\n"
    )
    var = em.read(path).var
    assert var["symbol"].dropna().tolist() == symbols
    assert var["IDENTIFIER"].tolist() == others + symbols
    platform = "^Annotation\n!platform_table_begin\nID\tGene symbol\np0\tMYC\np7\t\n"
    var = em.read(path, genes=saved(platform + "!platform_table_end\n", "GPL1.annot")).var
    assert var["symbol"].dropna().to_dict() == {"p0": "MYC"}


def test_data_set_cut_short(inputs):
    with pytest.raises(
        ValueError, match=r"'cut_short\.soft', line 19: the file ends inside its table"
    ):
        em.read(inputs / "cut_short.soft")


def test_characteristics_are_parsed_by_key(inputs):
    obs = em.read(inputs / "uneven_series_matrix.txt").obs
    assert obs["tissue"].tolist() == ["tumor", "normal", "tumor: relapse"]
    assert_array_equal(obs["age"], [61, np.nan, 48])


def test_family_is_joined_on_probe(inputs):
    adata = em.read(inputs / "reordered_family.soft")
    assert adata.to_df().to_dict("list") == {"p1": [1, 10], "p2": [2, 20]}
    assert adata.obs["title"].iloc[0] == "5 µg"


def test_several_platforms_need_a_choice(saved):
    path = saved(FAMILY)
    for platform in (None, "GPL3"):
        with pytest.raises(
            ValueError, match=r"`platform`.*'GPL1' \(2 samples\), 'GPL2' \(1 sample\)"
        ):
            em.read(path, platform=platform)
    adata = em.read(path, platform="gpl1")
    assert list(adata.obs_names) == ["GSM1", "GSM3"]
    assert_array_equal(adata.X, [[2, 1, np.nan], [np.nan, 10, 30]])
    assert adata.var["symbol"].tolist()[:2] == ["MYC", "TP53"]


def test_series_matrix_on_two_platforms(inputs, saved):
    text = (inputs / "uneven_series_matrix.txt").read_text()
    text = text.replace(
        "!series_matrix_table_b", "!Sample_platform_id\tGPL1\tGPL2\tGPL1\n!series_matrix_table_b"
    )
    with pytest.raises(ValueError, match="several platforms"):
        em.read(saved(text))
    assert em.read(saved(text), platform="GPL1").X.tolist() == [[1, 4], [3, 6]]


def test_every_cut_of_a_geo_file_is_noticed(inputs, saved):
    texts = [
        (inputs / name).read_text()
        for name in ("two_subset_types.soft", "uneven_series_matrix.txt")
    ]
    for text, options in ((texts[0], {}), (texts[1], {}), (FAMILY, {"platform": "GPL1"})):
        for end in range(0, len(text) - 1, 7):
            with pytest.raises(ValueError, match=r"^'data.txt', line \d+: "):
                em.read(saved(text[:end]), **options)


def test_series_describes_a_table_of_counts(inputs, saved):
    counts = saved("gene,GSM3,GSM1,GSM2\nA,1,2,3\n")
    obs = em.read(counts, samples=inputs / "uneven_series_matrix.txt").obs
    assert obs["tissue"].tolist() == ["tumor: relapse", "tumor", "normal"]


def test_series_matrix_saved_again_as_csv(inputs, saved):
    path = inputs / "uneven_series_matrix.txt"
    clean, again = em.read(path), em.read(saved(path.read_text().replace("\t", ";")))
    assert again.to_df().equals(clean.to_df())
    assert again.obs.equals(clean.obs)


def test_series_matrix_is_found_below_another_table(saved):
    path = saved(
        '!Series_title\t"Relapse"\n'
        "!series_table_begin = Clinical data\nPatient\tAge\nA\t61\n!series_table_end\n"
        '!Sample_title\t"A"\t"B"\n!series_matrix_table_begin\n'
        '"ID_REF"\t"GSM1"\t"GSM2"\n"p1"\t1\t2\n!series_matrix_table_end\n'
    )
    adata = em.read(path)
    assert_array_equal(adata.X, [[1], [2]])
    assert adata.obs["title"].tolist() == ["A", "B"]
