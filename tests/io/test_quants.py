"""One file for each sample."""

import gzip
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import exprmap as em

# The headings, and a row to fill with an id and a count.
TOOLS = {
    "{}/quant.sf": ("Name\tLength\tEffectiveLength\tTPM\tNumReads\n", "{}\t900\t700\t1.5\t{}\n"),
    "{}_kallisto/abundance.tsv": (
        "target_id\tlength\teff_length\test_counts\ttpm\n",
        "{}\t900\t700\t{}\t1.5\n",
    ),
    "{}.genes.results": (
        "gene_id\ttranscript_id(s)\tlength\teffective_length\texpected_count\tTPM\tFPKM\n",
        "{}\tt1,t2\t900\t700\t{}\t1.5\t2\n",
    ),
    "{}_ReadsPerGene.out.tab": ("N_unmapped\t9\t9\t9\nN_noFeature\t8\t8\t8\n", "{}\t99\t0\t{}\n"),
    "{}.counts.txt": (
        '# Program:featureCounts; Command:"x"\nGeneid\tChr\tStart\tEnd\tStrand\tLength\ta.bam\n',
        "{}\t1;1\t5;9\t7;12\t+;+\t6\t{}\n",
    ),
    "{}.tab": (
        "Gene ID\tGene Name\tReference\tStrand\tStart\tEnd\tCoverage\tFPKM\tTPM\n",
        "{}\tMYC\t8\t+\t1\t9\t0.5\t0.25\t{}\n",
    ),
    "{}.RCC": (
        "<Header>\nFileVersion,2.0\n</Header>\n<Code_Summary>\nCodeClass,Name,Accession,Count\n"
        "Positive,POS_A(128),ERCC_1,999\n",
        "Endogenous,{},NM_1,{}\n",
    ),
    "{}.htseq": ("", "{}\t{}\n"),
    "{}.csv": ("gene,reads\n", "{},{}\n"),
}
FOOTERS = {"{}.htseq": "__no_feature\t7\n__ambiguous\t1\n", "{}.RCC": "</Code_Summary>\n"}
SALMON = next(iter(TOOLS))
COUNTS = {"s2": {"001": 5, "NA": 6, "t3": 7}, "s10": {"t3": 30, "001": 10, "NA": 20}}


@pytest.fixture
def saved_as(tmp_path):
    def save(form, samples=COUNTS):
        paths = []
        for name, counts in samples.items():
            headings, row = TOOLS[form]
            paths.append(tmp_path / "quants" / form.format(name))
            paths[-1].parent.mkdir(parents=True, exist_ok=True)
            rows = "".join(row.format(*pair) for pair in counts.items())
            paths[-1].write_text(headings + rows + FOOTERS.get(form, ""))
        return paths

    return save


@pytest.mark.parametrize("form", TOOLS)
def test_samples_are_joined_by_id(saved_as, tmp_path, form):
    paths = saved_as(form)
    (tmp_path / "quants" / "run.log").write_text("done\n")
    for given in (tmp_path / "quants", paths):
        adata = em.read(given)
        assert list(adata.obs_names) == ["s2", "s10"]
        assert adata.to_df().to_dict("index") == COUNTS
        assert adata.uns["source"]["file"] == ("2 files" if given is paths else "quants")


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\t", ";").replace(".", ",").encode(),
        lambda text: gzip.compress(("Run 7\n\n" + text + "\n\n").encode()),
        lambda text: "".join(
            '"' + '","'.join(n.split()) + '"\n' for n in text.splitlines()
        ).encode(),
    ],
)
def test_a_file_may_have_been_saved_again(saved_as, resave):
    paths = saved_as(SALMON)
    paths[1].write_bytes(resave(paths[1].read_text()))
    assert em.read(paths).to_df().to_dict("index") == COUNTS


@pytest.mark.parametrize("form", [form for form in TOOLS if form != "{}.csv"])
def test_one_file_is_refused(saved_as, form):
    path = saved_as(form, {"s1": COUNTS["s2"]})[0]
    for given in (path, [path], path.parent):
        with pytest.raises(ValueError, match=f"{path.name}'.* for one sample. Read the folder"):
            em.read(given)


def test_value_columns_choose_another_measure(saved_as, saved):
    paths = saved_as(SALMON)
    assert (em.read(paths, value_columns="TPM").X == 1.5).all()
    assert em.read(paths[0], value_columns="NumReads").X.tolist() == [[5, 6, 7]]
    own = [saved(f"id\tx\ty\nA\t1\t{n}\nB\t2\t9\n", f"GSM{n}.txt") for n in (3, 4)]
    assert em.read(own, value_columns="y").to_df()["A"].to_dict() == {"GSM3": 3, "GSM4": 4}


@pytest.mark.parametrize("form", [SALMON, "{}.htseq", "{}.counts.txt"])
def test_file_cut_anywhere_is_named(saved_as, tmp_path, form):
    genes = {f"g{n}": 100 + n for n in range(4)}
    path = saved_as(form, dict.fromkeys(["a", "b", "c"], genes))[0]
    text = path.read_text().removesuffix(FOOTERS.get(form, ""))
    for end in range(0, len(text) - 1, 3):
        path.write_text(text[:end])
        with pytest.raises((ValueError, em.ExprmapWarning), match=form.format("a")):
            em.read(tmp_path / "quants")


def test_mixed_annotations_and_tools_are_refused(saved_as, tmp_path):
    saved_as(SALMON, {"a": {"001": 1, "NA": 2, "t4": 3}, "s3": COUNTS["s2"], **COUNTS})
    with pytest.raises(ValueError, match=r"^'a/quant.sf'.*lacks 1 id \('t3'\).*another annotation"):
        em.read(tmp_path / "quants")
    saved_as("{}.htseq")
    with pytest.raises(ValueError, match=r"HTSeq output, but .* is salmon output.*one program"):
        em.read(tmp_path / "quants")


def test_folder_of_a_failed_run_is_named(saved_as, tmp_path):
    for folder in (*(path.parent for path in saved_as(SALMON)), tmp_path / "quants" / "s5"):
        (folder / "logs").mkdir(parents=True)
    with pytest.warns(em.ExprmapWarning, match="'s5' hold no sample"):
        assert em.read(tmp_path / "quants").n_obs == 2


def test_sheet_may_lie_among_the_samples(saved_as, tmp_path):
    saved_as("{}.csv")
    (sheet := tmp_path / "quants" / "sheet.csv").write_text("sample,dose\ns10,2\ns2,1\n")
    assert em.read(sheet.parent, samples=sheet).obs["dose"].tolist() == [1, 2]


def star(saved, *strands):
    rows = (f"N_unmapped\t5\t5\t5\nA\t{a + b + 1}\t{a}\t{b}\n" for a, b in strands)
    return [saved(text, f"s{n}ReadsPerGene.out.tab") for n, text in enumerate(rows)]


def test_strand_is_chosen_from_the_counts(saved, notices):
    assert em.read(star(saved, (9000, 40), (7000, 300), (2, 3))).X.T.tolist() == [[9000, 7000, 2]]
    assert "'stranded_first'" in notices[0]
    assert em.read(star(saved, (4000, 4100), (3000, 2900))).X.T.tolist() == [[8101, 5901]]
    with pytest.warns(em.ExprmapWarning, match="strand of 's2' differs"):
        assert em.read(star(saved, (0, 5000), (0, 6000), (7000, 0))).X[0, 0] == 5001


TX2GENE = {
    "no headings": "t1.2\tA\nt2.1\tA\nt3.1\tB\n",
    "no versions": "TXNAME,GENEID\nt1,A\nt2,A\nt3,B\nt9,C\n",
    "BioMart": "Gene name,Gene stable ID,Transcript stable ID\nx,A,t1\nx,A,t2\ny,B,t3\n",
    "write.csv": '"","tx","ens"\n"1","t1","A"\n"2","t2","A"\n"3","t3","B"\n',
    "Ensembl's GFF3": "".join(
        f"1\te\tmRNA\t1\t9\t.\t+\t.\tID=transcript:t{n};Parent=gene:{gene};transcript_id=t{n}\n"
        for n, gene in enumerate("AAB", 1)
    ),
    "GTF": '#!genome\n1\te\tgene\t1\t9\t.\t+\t.\tgene_id "A";\n'
    + "".join(
        f'1\te\texon\t1\t9\t.\t+\t.\tgene_id "{gene}"; transcript_id "t{n}"; gene_name "x";\n'
        for n, gene in ((1, "A"), (1, "A"), (2, "A"), (3, "B"))
    ),
}


@pytest.mark.parametrize("form", TX2GENE)
def test_any_table_of_transcripts(saved_as, saved, form):
    counts = {"t1.2|A|x": 10, "t2.1": 20, "t3.1": 60}
    adata = em.read(saved_as(SALMON, {"a": counts, "b": counts}), tx2gene=saved(TX2GENE[form]))
    # Equal TPM and lengths share the 90 reads equally among the transcripts.
    assert adata.to_df().round(9).to_dict("list") == {"A": [60, 60], "B": [30, 30]}
    assert ("symbol" in adata.var) == (form in ("BioMart", "GTF"))


def test_wrong_tx2gene_is_refused(saved_as):
    table = pd.DataFrame({"tx": ["x1", "t3"], "gene": ["A", "B"]})
    with pytest.raises(ValueError, match="only 1 of the 3 transcripts"):
        em.read(saved_as(SALMON), tx2gene=table)
    with pytest.raises(ValueError, match="are RSEM output"):
        em.read(saved_as("{}.genes.results"), tx2gene=table)


def test_gdc_download_with_its_sheet(reference_data, tmp_path):
    names = [f"{n}f-9a.rna_seq.augmented_star_gene_counts.tsv" for n in range(2)]
    content = gzip.decompress((reference_data / "quants/gdc_star_gene_counts.tsv.gz").read_bytes())
    for n, name in enumerate(names):
        (tmp_path / f"id{n}").mkdir()
        (tmp_path / f"id{n}" / name).write_bytes(content)
    adata = em.read(tmp_path, samples=pd.DataFrame({"File Name": names, "Case": ["x", "y"]}))
    assert adata.obs["Case"].tolist() == ["x", "y"]
    assert adata.var["symbol"].iloc[0] == "TSPAN6"
    assert adata.X[0, 0] == 429


TXIMPORT = """
if (!requireNamespace("tximport", quietly = TRUE)) quit(status = 77)
folder <- commandArgs(TRUE)[1]
for (tool in c("salmon", "kallisto")) {
  files <- Sys.glob(file.path(folder, tool, "*", "*.gz"))
  result <- tximport::tximport(files, tool, tx2gene = read.csv(file.path(folder, "tx2gene.csv.gz")),
    countsFromAbundance = "lengthScaledTPM", dropInfReps = TRUE)
  write.csv(result$counts, paste0(tool, ".csv"))
}
"""


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_gene_counts_agree_with_tximport(reference_data, tmp_path):
    folder = reference_data / "quants"
    (tmp_path / "run.R").write_text(TXIMPORT)
    done = subprocess.run(
        ["Rscript", "run.R", folder], cwd=tmp_path, capture_output=True, check=False
    )
    if done.returncode == 77:
        pytest.skip("needs tximport")
    assert not done.returncode, done.stderr
    for tool in ("salmon", "kallisto"):
        ours = em.read(folder / tool, tx2gene=folder / "tx2gene.csv.gz").to_df().T
        theirs = pd.read_csv(tmp_path / f"{tool}.csv", index_col=0, keep_default_na=False)
        assert sorted(ours.index) == sorted(theirs.index)
        assert_allclose(ours, theirs.loc[ours.index], rtol=1e-9)


def test_numbers_are_read_exactly(tmp_path):
    rng = np.random.default_rng(0)
    cells = [f"{x:.{rng.integers(1, 18)}g}" for x in rng.lognormal(0, 12, 5000)]
    cells += ["0", "-1.5", ".5", "7.", "9" * 15, "9" * 25, "0." + "0" * 20 + "1"]
    text = "Name\tLength\tEffectiveLength\tTPM\tNumReads\n"
    text += "".join(f"t{n}\t9\t9\t1\t{cell}\n" for n, cell in enumerate(cells))
    (tmp_path / "a.sf").write_text(text)
    (tmp_path / "b.sf").write_text(text, newline="\r\n")
    assert em.read(tmp_path).X.tolist() == [list(map(float, cells))] * 2
    for spoilt in ("1_0", "1.2.3"):
        (tmp_path / "b.sf").write_text(text.replace("\t-1.5", f"\t{spoilt}"))
        with pytest.raises(ValueError, match=f"'b.sf', line 5003: .*'{spoilt}'"):
            em.read(tmp_path)


def test_a_numbered_isoform_is_not_taken_for_a_version(inputs):
    folder = inputs / "reading"
    with pytest.warns(em.ExprmapWarning, match="Left out 4 transcripts"):
        adata = em.read(folder / "dotted", tx2gene=folder / "dotted_tx2gene.tsv")
    assert adata["a", "WG0000"].X.item() == pytest.approx(100)


def test_genes_may_come_before_transcripts_that_are_named_after_them(saved_as):
    counts = {"AT1G01.1": 1, "AT1G01.2": 2, "AT1G02.1": 4}
    table = pd.DataFrame(
        {"Gene stable ID": [name[:-2] for name in counts], "Transcript": [*counts]}
    )
    paths = saved_as(SALMON, {"a": counts, "b": counts})
    adata = em.read(paths, tx2gene=table, length_correction=False)
    assert adata.to_df().loc["a"].to_dict() == {"AT1G01": 3, "AT1G02": 4}
    assert adata.uns["source"]["summed_as"] == "counts"


@pytest.mark.parametrize(
    ("gene", "transcript"),
    [
        ("ID={g};Name=abc", "ID={t};Parent={g};Name=abc-RA"),
        ("ID=gene-{g};Name=abc", "ID=rna-{t};Parent=gene-{g};gene=abc;transcript_id={t}"),
        ("ID=Gene:{g};Name=abc", "ID=Transcript:{t};Parent=Gene:{g}"),
    ],
)
def test_plain_gff3(saved_as, saved, gene, transcript):
    lines = ["##gff-version 3"]
    for g, t in [("g1", "001"), ("g1", "NA"), ("g2", "t3")]:
        features = {"gene": gene, "mRNA": transcript, "exon": "Parent={t}"}
        lines += [f"1\tx\t{k}\t1\t9\t.\t+\t.\t{v.format(g=g, t=t)}" for k, v in features.items()]
    path = saved("\n".join(lines), "genes.gff3")
    adata = em.read(saved_as(SALMON), tx2gene=path, length_correction=False)
    assert adata.to_df().loc["s2"].to_dict() == {"g1": 11, "g2": 7}
    assert adata.var["symbol"].tolist() == ["abc", "abc"]


def test_a_plexset_file_holds_several_samples(saved):
    rows = [
        f"Endogenous{n}s,{gene},NM_1,{n * k}\n" for n in (1, 2) for k, gene in enumerate("AB", 1)
    ]
    text = TOOLS["{}.RCC"][0] + "".join(rows) + FOOTERS["{}.RCC"]
    paths = [saved(text, "p1.RCC"), saved(text, "p2.RCC")]
    expected = {"p1_S1": {"A": 1, "B": 2}, "p1_S2": {"A": 2, "B": 4}}
    assert em.read(paths[0]).to_df().to_dict("index") == expected
    assert em.read(paths, keep_controls=True).shape == (4, 3)


def test_stringtie_folders_give_their_genes(saved_as, tmp_path):
    for path in saved_as("{}.tab"):
        (folder := path.with_suffix("")).mkdir()
        path.rename(folder / "abundance.tab")
        (folder / "t_data.ctab").write_text("t_id\tt_name\tcov\tFPKM\n1\tt1\t2\t3\n")
    assert em.read(tmp_path / "quants").to_df().to_dict("index") == COUNTS


@pytest.mark.parametrize(
    "text",
    [
        "Geneid\tChr\tStrand\tLength\tgene_name\ttype\ta.bam\ng1\t1\t+\t9\tMYC\tcoding\t500\n",
        "g1\tMYC\tcoding\t1\t500\n__no_feature\t\t\t\t7\n",
    ],
)
def test_extra_attributes_are_annotation(saved, text):
    adata = em.read([saved(text, "a.txt"), saved(text, "b.txt")])
    assert adata.X.tolist() == [[500], [500]]
    assert adata.var["symbol"].tolist() == ["MYC"]
    assert adata.uns["source"]["kind"] == "counts"


def test_folder_is_not_searched_in_files_too_large_for_a_sample(saved, tmp_path, monkeypatch):
    monkeypatch.setattr("exprmap.io._quants.reader._MAX_FILE_BYTES", 1000)
    saved("g1\t1\ng2\t2\n", "a.txt")
    saved("g1\t3\ng2\t4\n", "b.txt")
    saved("".join(f"read{n}\t{n}\n" for n in range(500)), "lengths.txt")
    assert em.read(tmp_path).obs_names.tolist() == ["a", "b"]
