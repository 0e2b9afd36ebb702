// Starting pubscope, Google's emulator and gcloud. Each connects to loopback only.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readdirSync, realpathSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

export const repositoryRoot = fileURLToPath(new URL("../..", import.meta.url));
export const binaryPath = process.env.PUBSCOPE_BINARY ?? join(repositoryRoot, "target/release/pubscope");
export { sleep };

const tempRoot = mkdtempSync(join(tmpdir(), "pubscope-test-"));
const children = new Set();
process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
  rmSync(tempRoot, { recursive: true, force: true });
});

/** Creates a directory outside of the checkout. */
export const createTempDirectory = () => mkdtempSync(join(tempRoot, "t-"));

/** Excludes the user's settings and credentials, and disables metadata server detection. */
export const isolatedEnv = {
  PATH: process.env.PATH,
  HOME: createTempDirectory(),
  NO_GCE_CHECK: "true",
  METADATA_SERVER_DETECTION: "none",
  CLOUDSDK_CORE_CHECK_GCE_METADATA: "false",
  CLOUDSDK_CORE_DISABLE_USAGE_REPORTING: "true",
  CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK: "true",
  CLOUDSDK_CORE_DISABLE_PROMPTS: "1",
  CLOUDSDK_AUTH_DISABLE_CREDENTIALS: "true",
  DENO_NO_UPDATE_CHECK: "1",
};
Object.assign(process.env, { METADATA_SERVER_DETECTION: "none", NO_GCE_CHECK: "true" });

export function launchProcess(command, args, { env, ...options } = {}) {
  const child = spawn(command, args, { env: { ...isolatedEnv, ...env }, cwd: tempRoot, ...options });
  children.add(child);
  const exited = once(child, "close").then(([code]) => (children.delete(child), code));
  const running = { child, exited, output: "", stop: (signal = "SIGTERM") => (child.kill(signal), exited) };
  for (const stream of [child.stdout, child.stderr]) stream?.on("data", (text) => (running.output += text));
  running.waitForOutput = async (pattern) => {
    while (!pattern.test(running.output)) {
      if (!children.has(child)) throw new Error(`${command} exited before printing ${pattern}: ${running.output}`);
      await sleep(2);
    }
    return pattern.exec(running.output);
  };
  return running;
}

export async function runCommand(command, args, { env, ...options } = {}) {
  const execOptions = { env: { ...isolatedEnv, ...env }, cwd: tempRoot, maxBuffer: 1e9, timeout: 110_000, ...options };
  return (await promisify(execFile)(command, args, execOptions)).stdout;
}

export async function startPubscope(args, options) {
  const running = launchProcess(
    binaryPath,
    [...(args.includes("--port") ? [] : ["--port", "0"]), "--no-open", ...args],
    options,
  );
  const [link] = await running.waitForOutput(/(?<=ready at )http\S+(?=\n)/);
  const { origin, port } = new URL(link);
  return Object.assign(running, { link, url: origin, port, host: `127.0.0.1:${port}` });
}

/** Runs pubscope with arguments that must fail, and returns its output. */
export async function expectStartupError(args, options) {
  const running = launchProcess(binaryPath, ["--no-open", ...args], options);
  const code = await Promise.race([running.exited, sleep(10_000).then(() => running.stop("SIGKILL"))]);
  if (!code)
    throw new Error(`Expected pubscope to exit with an error, but its exit code is ${code}: ${running.output}`);
  return running.output;
}

/** Starts an HTTP server on a free loopback port. `handleRequest` also receives the request body. */
export async function startHttpServer(handleRequest) {
  const server = createServer(async (request, response) => {
    try {
      await handleRequest(request, response, Buffer.concat(await request.toArray()));
    } catch {
      response.destroy();
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  return {
    port,
    url: `http://127.0.0.1:${port}`,
    stop: () => new Promise((resolve) => (server.close(resolve), server.closeAllConnections())),
  };
}

export async function findFreePort() {
  const { port, stop } = await startHttpServer(() => {});
  await stop();
  return port;
}

export async function waitUntilListening(url) {
  while (
    !(await fetch(url).then(
      () => true,
      () => false,
    ))
  )
    await sleep(5);
}

const gcloudPath = process.env.PATH.split(":")
  .map((directory) => join(directory, "gcloud"))
  .find(existsSync);
const jarDirectory = gcloudPath && join(dirname(realpathSync(gcloudPath)), "../platform/pubsub-emulator/lib");
const jarName =
  jarDirectory && existsSync(jarDirectory) && readdirSync(jarDirectory).find((name) => name.endsWith(".jar"));
export const hasEmulator = Boolean(jarName);

export async function startEmulator(port) {
  port ??= await findFreePort();
  const running = launchProcess("java", ["-jar", join(jarDirectory, jarName), "--host=127.0.0.1", `--port=${port}`], {
    stdio: "ignore",
  });
  const url = `http://127.0.0.1:${port}`;
  await waitUntilListening(url);
  return Object.assign(running, {
    url,
    port,
    host: `127.0.0.1:${port}`,
    stop: () => (running.child.kill("SIGKILL"), running.exited),
  });
}

export const getGcloudEnv = (url, project) => ({
  CLOUDSDK_API_ENDPOINT_OVERRIDES_PUBSUB: `${url}/`,
  CLOUDSDK_CORE_PROJECT: project,
});
export const runGcloud = (url, project, args) =>
  runCommand("gcloud", ["pubsub", ...args], { env: getGcloudEnv(url, project) });
