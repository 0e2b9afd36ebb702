import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { buildSync } from "esbuild";
import {
  findFreePort,
  launchProcess,
  repositoryRoot,
  runCommand,
  createTempDirectory,
  waitUntilListening,
} from "./processes.js";

export const getToolPath = (name) => join(repositoryRoot, "node_modules/.bin", name);

/** Creates a project outside of the checkout, with the packed tarball installed in it. */
export async function installPackage() {
  const directory = createTempDirectory();
  writeFileSync(join(directory, "package.json"), '{"type":"module"}');
  await runCommand(
    "npm",
    [
      "install",
      "--offline",
      "--no-audit",
      "--no-update-notifier",
      join(repositoryRoot, "target/dist/pubscope-0.1.0.tgz"),
    ],
    { cwd: directory },
  );
  return { directory, load: () => import(pathToFileURL(join(directory, "node_modules/pubscope/index.js")).href) };
}

/** Bundles a Worker as Wrangler does, and runs it in workerd with access to loopback only. */
export async function startWorker(directory, contents, variables = {}) {
  const outputDirectory = createTempDirectory();
  const port = await findFreePort();
  const stdin = { contents, resolveDir: directory, loader: "ts" };
  buildSync({
    stdin,
    bundle: true,
    format: "esm",
    conditions: ["workerd"],
    loader: { ".wasm": "copy" },
    assetNames: "core",
    outfile: join(outputDirectory, "worker.js"),
  });
  const bindings = Object.entries(variables).map(
    ([name, text]) => `(name = "${name}", text = ${JSON.stringify(text)})`,
  );
  writeFileSync(
    join(outputDirectory, "config.capnp"),
    `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (
      services = [
        (name = "main", worker = (
          modules = [(name = "worker.js", esModule = embed "worker.js"), (name = "core.wasm", wasm = embed "core.wasm")],
          compatibilityDate = "2026-01-01", bindings = [${bindings}])),
        (name = "internet", network = (allow = ["local"])),
      ],
      sockets = [(name = "http", address = "127.0.0.1:${port}", service = "main")]);`,
  );
  const { default: workerd } = await import("workerd");
  const running = launchProcess(workerd.default ?? workerd, ["serve", "config.capnp"], { cwd: outputDirectory });
  await Promise.race([
    waitUntilListening(`http://127.0.0.1:${port}`),
    running.exited.then(() => Promise.reject(new Error(running.output))),
  ]);
  return { url: `http://127.0.0.1:${port}`, stop: () => running.stop("SIGKILL") };
}
