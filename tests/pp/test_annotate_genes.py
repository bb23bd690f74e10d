import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import exprmap as em
from exprmap._lookup.gene_ids import gene_classes, gene_facts
from exprmap._lookup.gene_tables import gene_column
from exprmap._lookup.symbols import gene_labels, gene_symbols
from exprmap._utils.messages import ExprmapWarning
from exprmap._utils.sharing import values_unchanged

HUMAN = ["TP53", "EGFR", "GAPDH", "ACTB", "FKBP5", "XIST"]
ENSEMBL = [f"ENSG00000{n}" for n in ("141510", "146648", "111640", "075624", "096060", "229807")]
ENTREZ = ["7157", "1956", "2597", "60", "2289", "7503"]


def table(names, **columns):
    var = pd.DataFrame(columns, index=pd.Index([str(name) for name in names], dtype=object))
    return AnnData(np.ones((3, len(var))), var=var)


def annotated(names, organism="auto", **columns):
    adata = em.pp.annotate_genes(table(names, **columns), organism, copy=True)
    assert list(adata.var_names) == [str(name) for name in names]
    params = adata.uns["annotate_genes"]["params"]
    return adata.var, (params["organism"], params["id_type"])


def some(organism, field, n=200):
    return [cell.split()[0] for cell in gene_column(organism, field) if cell][:20_000:7][:n]


@pytest.mark.parametrize(
    ("names", "id_type"),
    [
        (ENSEMBL, "ensembl"),
        ([f"{name}.12" for name in ENSEMBL], "ensembl"),
        ([f"{a}.3_{b}" for a, b in zip(ENSEMBL, HUMAN, strict=True)], "ensembl"),
        ([f"MSTRG.{k}|{name}" for k, name in enumerate(HUMAN)], "symbol"),
        ([f"{a} ({b})" for a, b in zip(HUMAN, ENTREZ, strict=True)], "symbol"),
        (HUMAN, "symbol"),
        (["P04637", "sp|P00533|EGFR_HUMAN", "P04406;Q0ZZZ9", "P60709-2", "Q13451"], "uniprot"),
    ],
)
def test_each_spelling_gives_the_same_genes(names, id_type):
    var, found = annotated(names)
    assert found == ("human", id_type)
    assert list(var["symbol"]) == HUMAN[: len(names)]
    assert list(var["chromosome"][:5]) == ["17", "7", "12", "7", "6"]
    assert set(var["biotype"][:5]) == {"protein_coding"}
    assert var["length"].between(500, 20_000).all()


@pytest.mark.parametrize(
    ("name", "organism", "symbol"),
    [
        ("ENSMUSG00000086503", "mouse", "Xist"),
        ("ENSRNOG00000010756", "rat", "Tp53"),
        ("ENSDARG00000035559", "zebrafish", "tp53"),
        ("FBgn0003996", "fly", "w"),
        ("WBGene00000898", "worm", "daf-2"),
        ("YBR160w", "yeast", "CDC28"),
    ],
)
def test_other_organisms(name, organism, symbol):
    var, found = annotated([name, "ERCC-00002"])
    assert found == (organism, "ensembl")
    assert var["symbol"].iloc[0] == symbol
    assert var.iloc[1].isna().all()


@pytest.mark.parametrize("organism", ["human", "mouse"])
def test_entrez_ids_are_told_from_other_numbers(organism):
    assert annotated(some(organism, "entrez"))[1] == (organism, "entrez")


@pytest.mark.parametrize(
    "names",
    [
        range(1, 3001),
        np.sort(np.random.default_rng(0).choice(10_000, 2000, replace=False)),
        range(11_300, 23_000, 3),
        range(16_657_436, 16_659_000),
        [f"AT1G{k:05}" for k in range(1010, 1500, 10)],
    ],
    ids=["rows", "filtered rows", "rows where mouse ids are dense", "probes", "plant"],
)
def test_other_names_are_left_alone(names):
    var, found = annotated(names)
    assert found == (None, None)
    assert var.columns.empty


def test_an_organism_makes_no_entrez_ids_of_row_numbers_but_a_heading_does():
    with pytest.warns(ExprmapWarning, match="No human gene"):
        assert annotated(range(1, 500), "human")[1] == ("human", None)
    var, _ = annotated("abcdef", ENTREZID=np.array(ENTREZ, float))
    assert list(var["symbol"]) == HUMAN


def test_another_animals_symbols_are_not_taken_for_human():
    pig = [f"ENSSSCG{k:011}" for k in range(6)]
    assert annotated(pig, symbol=HUMAN)[1] == (None, None)
    assert annotated(HUMAN, "none")[1] == (None, None)


def test_a_tie_is_reported_and_the_organism_decides():
    names = ["Egfr", "Gapdh", "Actb", "Fkbp5", "Alb", "Ins2"]
    adata = em.pp.annotate_genes(table(names), copy=True)
    assert adata.uns["annotate_genes"]["params"]["rival"] == "rat"
    em.pp.annotate_genes(adata, "rat")
    params = adata.uns["annotate_genes"]["params"]
    assert (params["organism"], params["rival"]) == ("rat", None)
    assert "chromosome" not in adata.var
    with pytest.raises(ValueError, match="zebrafish"):
        em.pp.annotate_genes(adata, "pig")


def test_the_users_symbols_stay():
    var, _ = annotated([*HUMAN, "SEPT7", "MYGFP"])
    assert list(var["symbol"][-2:]) == ["SEPT7", "MYGFP"]
    assert var["approved_symbol"]["SEPT7"] == "SEPTIN7"
    var, _ = annotated([*HUMAN, "SEPT7"], gene_ids=[*ENSEMBL, "ENSG00000122545"])
    assert var["symbol"]["SEPT7"] == "SEPT7"
    own = ["p53", None, *HUMAN[2:]]
    var, _ = annotated(ENSEMBL, symbol=own, length=range(6))
    assert [None if pd.isna(symbol) else symbol for symbol in var["symbol"]] == own
    assert list(var["length"]) == list(range(6))
    assert list(gene_labels(AnnData(var=var))) == ["p53", *HUMAN[1:]]
    assert list(annotated(ENSEMBL, gene_name=own)[0]["symbol"]) == ["p53", *HUMAN[1:]]


def test_a_second_call_and_a_saved_file_give_the_same(tmp_path):
    adata = em.pp.annotate_genes(table(ENSEMBL), copy=True)
    adata.write_h5ad(tmp_path / "genes.h5ad")
    again = anndata.read_h5ad(tmp_path / "genes.h5ad")
    em.pp.annotate_genes(again)
    pd.testing.assert_frame_equal(
        again.var.astype(object),
        adata.var.astype(object),
        check_index_type=False,
        check_column_type=False,
    )


@pytest.mark.parametrize("annotate", [True, False])
def test_classes(annotate):
    wanted = {
        "MT-CO1": ["mitochondrial"],
        "RNA5S1": ["ribosomal_rna"],
        "RPL13A": ["ribosomal_protein"],
        "RPS4Y1": ["ribosomal_protein", "y"],
        "HBB": ["haemoglobin"],
        "XIST": ["non_coding", "xist"],
        "JARID1D": ["y"],
    } | {name: [] for name in ("RPS6KA1", "HBEGF", "MT2A", "CD99", "IGKC")}
    adata = table(wanted)
    if annotate:
        em.pp.annotate_genes(adata)
    classes = gene_classes(gene_facts(adata)[1])
    assert [list(classes.columns[row]) for row in classes.to_numpy()] == list(wanted.values())


def test_gene_sets_follow_orthologues():
    human, mouse = (em.datasets.gene_sets("hallmark", each) for each in ("human", "mouse"))
    assert human["source"].nunique() == 50
    assert not mouse.duplicated().any()
    for sets, genes in ((human, {"TP53", "CDKN1A"}), (mouse, {"Trp53", "Cdkn1a"})):
        members = sets["target"][sets["source"] == "HALLMARK_P53_PATHWAY"]
        assert genes < set(members)
        assert 190 < len(members) < 220
    with pytest.raises(ValueError, match="reactome"):
        em.datasets.gene_sets("kegg")


def test_a_collections_name_serves_as_its_table():
    sets = em.datasets.gene_sets("hallmark", "mouse")
    symbols = sets["target"].unique()[:600]
    ids = dict(zip(gene_column("mouse", "symbol"), gene_column("mouse", "ensembl"), strict=True))
    symbols = [name for name in symbols if ids[name]]
    groups = pd.Categorical(np.arange(len(symbols)) < 150).rename_categories(["b", "a"])
    by_id, by_symbol = (table(each, group=groups) for each in ([ids[s] for s in symbols], symbols))
    em.tl.enrichment(by_id, "group", gene_sets="hallmark")
    em.tl.enrichment(by_symbol, "group", gene_sets=sets)
    first, second = (
        each.uns["gene_enrichment"]["table"].drop(columns="genes") for each in (by_id, by_symbol)
    )
    assert first["significant"].any()
    pd.testing.assert_frame_equal(first, second)


GTF = """#!genome-build TAIR10
1\tsrc\tgene\t1\t900\t.\t+\t.\tgene_id "AT1"; gene_name "NAC001"; gene_biotype "protein_coding";
1\tsrc\texon\t1\t100\t.\t+\t.\tgene_id "AT1"; transcript_id "AT1.1";
1\tsrc\tCDS\t11\t100\t.\t+\t0\tgene_id "AT1"; transcript_id "AT1.1";
1\tsrc\texon\t801\t900\t.\t+\t.\tgene_id "AT1"; transcript_id "AT1.1";
1\tsrc\texon\t1\t400\t.\t+\t.\tgene_id "AT1"; transcript_id "AT1.2";
Mt\tsrc\texon\t1\t50\t.\t+\t.\tgene_id "AT2"; transcript_id "AT2.1"; gene_biotype "rRNA";
"""
GFF3 = """##gff-version 3
1\tsrc\tgene\t1\t900\t.\t+\t.\tID=gene:AT1;Name=NAC001;biotype=protein_coding
1\tsrc\tmRNA\t1\t900\t.\t+\t.\tID=transcript:AT1.1;Parent=gene:AT1;Name=NAC001-201
1\tsrc\texon\t1\t100\t.\t+\t.\tParent=transcript:AT1.1;Name=exon1
1\tsrc\texon\t801\t900\t.\t+\t.\tParent=transcript:AT1.1
1\tsrc\tmRNA\t1\t400\t.\t+\t.\tID=transcript:AT1.2;Parent=gene:AT1
1\tsrc\texon\t1\t400\t.\t+\t.\tParent=transcript:AT1.2
Mt\tsrc\tncRNA_gene\t1\t50\t.\t+\t.\tID=gene:AT2;biotype=rRNA
Mt\tsrc\texon\t1\t50\t.\t+\t.\tID=e;Parent=gene:AT2
"""


@pytest.mark.parametrize("text", [GTF, GFF3], ids=["GTF", "GFF3"])
def test_a_gtf_annotates_any_organism(text, tmp_path):
    (tmp_path / "genes.gtf").write_text(text)
    (tmp_path / "counts.csv").write_text("gene,a,b,c\nAT2,1,2,3\nAT1,4,5,6\n")
    adata = em.read(tmp_path / "counts.csv", genes=tmp_path / "genes.gtf")
    em.pp.annotate_genes(adata)
    facts = adata.var[["symbol", "biotype", "chromosome", "length"]].astype(object)
    assert facts.loc["AT1"].tolist() == ["NAC001", "protein_coding", "1", 300]
    assert facts.loc["AT2"].dropna().tolist() == ["rRNA", "Mt", 50]
    assert gene_classes(gene_facts(adata)[1])["mitochondrial"].tolist() == [True, False]


def test_joined_ids_match_a_file_of_symbols_without_annotation():
    groups = pd.Categorical(["a"] * 20 + ["b"] * 60)
    adata = table([f"MSTRG.{k}|Vrb{k}" for k in range(80)], group=groups)
    em.tl.enrichment(adata, "group", gene_sets={"RAISED": [f"Vrb{k}" for k in range(15)]})
    found = em.get.enrichment(adata, significant=True)
    assert found[["group", "label", "overlap"]].to_numpy().tolist() == [["a", "RAISED", 15]]


def test_gff3_may_list_shared_exons_before_their_transcripts(tmp_path):
    features = [
        ("exon", 1, 100, "ID=e1;Parent=t1,t2"),
        ("exon", 201, 300, "ID=e2;Parent=t2"),
        ("mRNA", 1, 100, "ID=t1;Name=a-RA;Parent=g1"),
        ("mRNA", 1, 300, "ID=t2;Name=a-RB;Parent=g1"),
        ("gene", 1, 300, "ID=g1;Name=PIP2%3B1"),
    ]
    lines = ["2L\tx\t{}\t{}\t{}\t.\t+\t.\t{}\n".format(*feature) for feature in features]
    (tmp_path / "genes.gff3").write_text("".join(lines))
    (tmp_path / "counts.csv").write_text("id,a,b\ng1,1,2\n")
    var = em.read(tmp_path / "counts.csv", genes=tmp_path / "genes.gff3").var
    assert var.loc["g1", ["symbol", "length"]].tolist() == ["PIP2;1", 150]


@pytest.mark.parametrize(
    ("study", "organism"),
    [("studies/bottomly", "mouse"), ("clinical/oslo", "human"), ("studies/arab", None)],
)
def test_real_studies_get_their_organism_and_symbols(reference_data, study, organism):
    values = pd.read_table(reference_data / f"{study}.tsv.gz", index_col=0, usecols=range(3))
    adata = em.pp.annotate_genes(table(values.index.astype(str).tolist()), copy=True)
    assert adata.uns["annotate_genes"]["params"].get("organism") == organism
    if organism:
        assert np.average(adata.var["symbol"].notna(), weights=values.abs().sum(axis=1)) > 0.95


def test_symbols_that_one_analysis_keeps_follow_its_annotation():
    adata = AnnData(np.ones((2, 1)), var=pd.DataFrame(index=["ENSG00000141510"]))
    with values_unchanged():
        assert gene_symbols(adata).isna().all()
        em.pp.annotate_genes(adata)
        assert gene_symbols(adata).tolist() == ["TP53"]
        em.pp.annotate_genes(adata, organism="none")
        assert gene_symbols(adata).isna().all()
