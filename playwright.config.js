import { defineConfig } from "@playwright/test";
import { launchOptions } from "./tests/support/browser.js";

export default defineConfig({
  timeout: 60_000,
  expect: { timeout: 8_000 },
  workers: 2,
  forbidOnly: Boolean(process.env.CI),
  reporter: "list",
  outputDir: "target/test-results",
  use: { launchOptions, viewport: { width: 1440, height: 900 }, actionTimeout: 10_000, screenshot: "only-on-failure" },
  projects: [
    // tests/both runs once on each local back end.
    { name: "embedded", testDir: "tests/both", use: { backend: "embedded" } },
    { name: "emulator", testDir: "tests/both", use: { backend: "emulator" } },
    { name: "others", testDir: "tests", testIgnore: "both/**" },
  ],
});
