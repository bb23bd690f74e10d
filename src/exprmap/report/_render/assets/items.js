// The samples, genes and maps of the page, and sums on the embedded expression values.

const data = JSON.parse(document.getElementById("data").textContent);
const N_SAMPLES = data.obs.names.length;
const N_EMBEDDED = data.expression.low.length;
// The samples whose values are embedded: those in use, or a draw of them.
const MEASURED = data.expression.samples;
const NO_VALUE = 255;
// The least total that edgeR's filterByExpr keeps.
const MIN_READS = 15;
const NOUNS = { obs: "sample", var: "gene" };
const leftOut = new Set(data.obs.leftOut);
const IS_DRAW = MEASURED.length < N_SAMPLES - leftOut.size;

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

// A map's dimensions, each with a value for every row. NaN is off the map.
function dimensionsOf(map) {
  if (map.decoded) return map.decoded;
  const all = new Float32Array(bytesOf(map.dimensions).buffer);
  return (map.decoded = range(0, all.length, map.rows.length).map((start) => {
    const values = new Float32Array(data[map.axis].names.length).fill(NaN);
    map.rows.forEach((row, i) => (values[row] = all[start + i]));
    const [low, high] = d3.extent(values);
    return { values, middle: (low + high) / 2, span: high - low || 1e-9 };
  }));
}
const isOn = (map, row) => !Number.isNaN(dimensionsOf(map)[0].values[row]);

let allCodes;
const codesOf = (gene) => (allCodes ??= bytesOf(data.expression.codes)).subarray(gene * MEASURED.length, (gene + 1) * MEASURED.length);
const stepOf = (gene) => (data.expression.high[gene] - data.expression.low[gene]) / (NO_VALUE - 1);

function valuesOf(gene) {
  const values = Array(N_SAMPLES).fill(null);
  codesOf(gene).forEach((code, i) => code !== NO_VALUE && (values[MEASURED[i]] = data.expression.low[gene] + code * stepOf(gene)));
  return values;
}

const nameOf = (axis, row) => data[axis].symbols?.[row] || data[axis].names[row];
const valueOf = (column, row) => (column.levels && column.values[row] !== null ? column.levels[column.values[row]] : column.values[row]);
const columnNamed = (axis, name) => data[axis].columns.find((column) => column.name === name);
const noteOn = (sample) => [data.obs.notes[sample], leftOut.has(sample) && "Left out of the analysis"].filter(Boolean).join(". ");

const EMBEDDED = [
  N_EMBEDDED === data.var.total && `This page holds the values of all ${count(N_EMBEDDED)} genes.`,
  N_EMBEDDED === data.var.nVarying && N_EMBEDDED < data.var.total && `This page holds the values of all ${count(N_EMBEDDED)} genes that vary.`,
  N_EMBEDDED < data.var.nVarying && `This page holds the values of ${count(N_EMBEDDED)} of the ${count(data.var.total)} genes: the markers, and then those that vary most.`,
  IS_DRAW && `They are from a draw of ${count(MEASURED.length)} samples.`,
].filter(Boolean).join(" ");

// People and databases vary the letter case, and an Ensembl id's version.
const loosely = (name) => name.trim().toLowerCase().replace(/^(ens[a-z]*\d+)\.\d+$/, "$1");

// The rows of each name and symbol.
function indexOf(axis) {
  const { names, symbols } = data[axis];
  if (data[axis].index) return data[axis].index;
  const index = (data[axis].index = new Map());
  names.forEach((name, row) => {
    for (const key of new Set([name, symbols?.[row] || name].map(loosely))) (index.get(key) ?? index.set(key, []).get(key)).push(row);
  });
  return index;
}

function rowsNamed(axis, text) {
  const rows = indexOf(axis).get(loosely(text)) ?? [];
  const same = rows.filter((row) => data[axis].names[row] === text.trim());
  return same.length ? same : rows;
}

// The items whose name or symbol holds the text, with those that begin with it first.
function rowsHolding(axis, text) {
  const [wanted, first, later] = [loosely(text), [], []];
  for (const [key, rows] of indexOf(axis)) if (key.includes(wanted)) (key.startsWith(wanted) ? first : later).push(rows);
  return [...new Set([...first, ...later].flat())];
}

// Reads a pasted list. Lines and tabs part names, and so do commas and spaces that are no part of one.
function readList(axis, text) {
  const parted = (piece, [separator, ...finer]) => (!separator || rowsNamed(axis, piece).length ? [piece] : piece.split(separator).flatMap((part) => parted(part, finer)));
  const names = parted(text, [/[\r\n\t]/, /[,;]/, /["']/, " "]).map((name) => name.trim()).filter(Boolean);
  return { axis, rows: [...new Set(names.flatMap((name) => rowsNamed(axis, name)))], unknown: names.filter((name) => !rowsNamed(axis, name).length) };
}

// Says why a gene is too faint to compare with others, if it is. Such genes agree perfectly by chance.
function whyFaint(gene) {
  const reads = data.expression.reads?.[gene];
  if (reads < MIN_READS) return `It has ${reads ? `only ${counted(reads, "read")}` : "no reads"} in all${IS_DRAW ? " of the drawn samples" : ""}`;
  const [codes, enough] = [codesOf(gene), Math.min(3, MEASURED.length / 2)];
  let raised = 0;
  for (let i = 0; i < codes.length && raised < enough; i++) raised += codes[i] > 0 && codes[i] !== NO_VALUE;
  return raised < enough ? `It rises above its lowest value in only ${counted(raised, "sample")}` : "";
}

// For each embedded gene, the number of values, a target's sum, and their centred sums of squares and products.
function sumsWith(targetOf) {
  const target = Float64Array.from(MEASURED, (sample) => targetOf(sample) ?? NaN);
  return range(N_EMBEDDED).map((gene) => {
    const codes = codesOf(gene);
    let n = 0, x = 0, y = 0, xx = 0, yy = 0, xy = 0;
    for (let i = 0; i < codes.length; i++) {
      const a = codes[i], b = target[i];
      if (a === NO_VALUE || b !== b) continue;
      n++; x += a; y += b; xx += a * a; yy += b * b; xy += a * b;
    }
    const step = stepOf(gene);
    return { gene, n, y, xx: step * step * (xx - (x * x) / n), yy: yy - (y * y) / n, xy: step * (xy - (x * y) / n) };
  });
}

const highest = (entries, n) => entries.filter(({ score }) => score > 0).sort((a, b) => b.score - a.score).slice(0, n);

// The genes with the highest Pearson correlation. One that is mostly missing would win by chance.
const similarGenes = remembered((gene, most) => {
  const values = valuesOf(gene);
  const sums = sumsWith((sample) => values[sample]);
  const others = sums.filter((each) => each.gene !== gene && each.n > Math.max(2, sums[gene].n / 2) && !whyFaint(each.gene));
  return highest(others.map(({ gene: other, xx, yy, xy }) => ({ gene: other, score: xy / Math.sqrt(xx * yy) })), most);
});

// The genes that are higher and lower in some samples than in the rest, by a t statistic. As in SAM,
// the median spread is added to each gene's own, so that tiny steady differences do not win.
function genesApart(samples, most) {
  const chosen = new Set(samples);
  const nChosen = MEASURED.filter((sample) => chosen.has(sample)).length;
  const isMostlyMeasured = ({ n, y }) => n > 2 && y >= nChosen / 2 && n - y >= (MEASURED.length - nChosen) / 2;
  const sums = sumsWith((sample) => +chosen.has(sample)).filter((each) => isMostlyMeasured(each) && !(data.expression.reads?.[each.gene] < MIN_READS));
  const fits = sums.map(({ gene, n, xx, yy, xy }) => ({ gene, yy, difference: xy / yy, spread: Math.sqrt(Math.max(0, xx - (xy * xy) / yy) / (n - 2)) }));
  const usual = d3.median(fits, (fit) => fit.spread);
  return [1, -1].map((sign) => highest(fits.map(({ gene, yy, difference, spread }) => ({ gene, difference, score: (sign * difference * Math.sqrt(yy)) / (spread + usual) })), most));
}

// The rows of each class, in the order of the classes, with the unlabelled last.
const groupsOf = (column, rows) => [...d3.group(rows, (row) => column.values[row])].sort(([a], [b]) => (a ?? Infinity) - (b ?? Infinity));

function linkTo(axis, name, text = name) {
  const link = element("a", { href: "#explorer" }, text);
  link.dataset[NOUNS[axis]] = name;
  return link;
}
const linkToRow = (axis, row) => linkTo(axis, data[axis].names[row], nameOf(axis, row));
