// Builds each page into built/, which the binaries embed. With --check it only compares.

import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { buildSync } from "esbuild";

const PAGES = ["local", "console"];
const LIBRARIES = ["preact", "uplot"];

function* files() {
  for (const page of PAGES.filter((it) => existsSync(`${it}/main.tsx`))) {
    const { outputFiles } = buildSync({
      entryPoints: { app: `${page}/main.tsx` },
      outdir: page,
      bundle: true,
      minify: true,
      charset: "utf8",
      legalComments: "none",
      target: "chrome66",
      write: false,
    });
    for (const { path, text } of outputFiles) {
      yield [`built/${page}/${path.split("/").pop()}.gz`, text];
    }
  }
  for (const library of LIBRARIES) {
    yield [`built/${library}/LICENSE`, readFileSync(`node_modules/${library}/LICENSE`, "utf8")];
  }
}

// Unpacked, since one zlib does not pack as another does.
function stored(path) {
  if (!existsSync(path)) return null;
  const bytes = readFileSync(path);
  return (path.endsWith(".gz") ? gunzipSync(bytes) : bytes).toString();
}

for (const [path, text] of files()) {
  if (stored(path) === text) continue;
  if (process.argv.includes("--check")) {
    console.error(`error: web/${path} is out of date. Run scripts/web.`);
    process.exitCode = 1;
  } else {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, path.endsWith(".gz") ? gzipSync(text, { level: 9 }) : text);
  }
}
