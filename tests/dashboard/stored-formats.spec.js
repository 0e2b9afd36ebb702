import { readFileSync } from "node:fs";
import { join } from "node:path";
import { decodeText } from "../support/api.js";
import { expect, test } from "../support/fixtures.js";
import { repositoryRoot } from "../support/processes.js";

test("version 1 of the browser's storage is loaded completely", async ({ ui, api, page }) => {
  const { address } = await (await fetch(`${api.url}/pubscope/about`)).json();
  const fixture = readFileSync(join(repositoryRoot, "tests/fixtures/version-1/browser-storage.json"), "utf8");
  const entries = JSON.parse(
    fixture.replaceAll("localhost:18085", address).replaceAll("projects/shop", `projects/${api.project}`),
  );
  await page.addInitScript((entries) => localStorage.length === 0 && Object.assign(localStorage, entries), entries);
  await api.createSubscription("workers", "drafts");
  await api.publish("drafts", ["a", "b", "c"]);

  await ui.browse("workers");
  await expect(page.locator("html")).toHaveCSS("color-scheme", "dark");
  await expect(ui.grid.getByRole("columnheader", { name: "region" })).toBeVisible();
  await expect(ui.main).toContainText("workers: backlog 3, over 2");
  await ui.click("Alert…");
  await expect(ui.dialog.getByLabel("Redeliveries")).toHaveValue("50");
  await expect(ui.dialog.getByLabel("Oldest")).toHaveValue("3600");
  await page.keyboard.press("Escape");
  await ui.click(`Project: ${api.project}`);
  await expect(ui.dialog.getByRole("link", { name: "shop", exact: true })).toBeVisible();
  await page.keyboard.press("Escape");

  await ui.open("topics/drafts");
  await ui.click("Publish");
  await expect(ui.status).toHaveText(/^Published/);
  const last = (await api.pull("workers")).at(-1);
  expect([decodeText(last), last.message.attributes, last.message.orderingKey]).toEqual([
    "unsent 2",
    { region: "eu" },
    "k",
  ]);
  for (const [menu, label, body] of [
    ["Sent", "sent {{counter}}", "sent {{counter}}"],
    ["Templates", "usual", "from a template"],
  ]) {
    await page.getByLabel(menu, { exact: true }).selectOption(label);
    await expect(ui.body).toHaveValue(body);
  }
});
