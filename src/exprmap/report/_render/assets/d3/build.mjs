// Bundles the parts of d3 that the page uses, with the licence of each package in the bundle.
import { readFileSync, writeFileSync } from "node:fs";
import { buildSync } from "esbuild";

const contents = `
  export { deviation, extent, group, least, mean, median, range, sum, ticks } from "d3-array";
  export { interpolateRgb, piecewise } from "d3-interpolate";
  export { polygonArea, polygonContains } from "d3-polygon";
  export { pointer, select } from "d3-selection";
  export { zoom, zoomIdentity } from "d3-zoom";
`;
const { metafile, outputFiles } = buildSync({ stdin: { contents, resolveDir: "." }, bundle: true, minify: true, globalName: "d3", metafile: true, write: false });
const packages = new Set(Object.keys(metafile.inputs).flatMap((path) => path.match(/node_modules\/([^/]+)/)?.[1] ?? []));
const licences = new Map();
for (const name of [...packages].sort()) {
  const text = readFileSync(`node_modules/${name}/LICENSE`, "utf8").trim();
  licences.set(text, [...(licences.get(text) ?? []), name]);
}
const notice = [...licences].map(([text, names]) => `${names.join(", ")}\n\n${text}\n`).join("\n\n");
writeFileSync("LICENSE.txt", notice);
writeFileSync("d3.min.js", `/*\n${notice}*/\n${outputFiles[0].text}`);
