import { existsSync } from "node:fs";

const findExecutable = (name) =>
  process.env.PATH.split(":")
    .map((directory) => `${directory}/${name}`)
    .find(existsSync);

/** Chromium, restricted to loopback. */
export const launchOptions = {
  executablePath: findExecutable("chromium"),
  args: [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
  ],
};

/** The system's Firefox, with DNS disabled. */
export const firefoxOptions = {
  executablePath: findExecutable("firefox-esr") ?? findExecutable("firefox"),
  browser: "firefox",
  defaultViewport: { width: 1440, height: 900 },
  extraPrefsFirefox: {
    "network.dns.disabled": true,
    "network.captive-portal-service.enabled": false,
    "network.connectivity-service.enabled": false,
  },
};
