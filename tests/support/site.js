import { readFileSync, readdirSync } from "node:fs";
import { extname, join } from "node:path";
import { repositoryRoot, runCommand, createTempDirectory, startHttpServer } from "./processes.js";

const CONTENT_TYPES = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".css": "text/css",
  ".wasm": "application/wasm",
  ".svg": "image/svg+xml",
};

/** Starts a static file server. */
export function serveDirectory(directory) {
  return startHttpServer((request, response) => {
    const path = new URL(request.url, "http://host").pathname.replace(/\/$/, "/index.html");
    try {
      const file = readFileSync(join(directory, path));
      response.writeHead(200, { "content-type": CONTENT_TYPES[extname(path)] }).end(file);
    } catch {
      response.writeHead(404).end(`Cannot GET ${path}`);
    }
  });
}

/** Unpacks one of the archives in target/dist, outside of the checkout. */
export async function unpackArchive(pattern) {
  const directory = createTempDirectory();
  const distDirectory = join(repositoryRoot, "target/dist");
  await runCommand("tar", [
    "-xzf",
    join(
      distDirectory,
      readdirSync(distDirectory).find((name) => pattern.test(name)),
    ),
    "-C",
    directory,
    "--strip-components=1",
  ]);
  return directory;
}

export const startStaticSite = async () => serveDirectory(await unpackArchive(/^pubscope-site-/));
