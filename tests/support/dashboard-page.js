// The dashboard's page object. It locates elements by role and accessible name.
import { readFileSync } from "node:fs";
import { expect } from "@playwright/test";

export class DashboardPage {
  constructor(page, url, project) {
    Object.assign(this, { page, url, project });
    this.main = page.getByRole("main");
    this.dialog = page.getByRole("dialog");
    this.status = page.getByRole("status").first();
    this.details = page.getByRole("region", { name: "Message details" });
    this.grid = page.getByRole("grid", { name: "Messages" });
    this.rows = this.grid.getByRole("rowgroup").getByRole("row");
    this.search = page.getByRole("searchbox", { name: "Search messages" });
    this.body = page.getByRole("textbox", { name: "Message body" });
    this.activities = page.getByRole("region", { name: "Activity" });
    this.rowCount = page.locator(".row-count");
    this.backlog = this.getMetric("Backlog");
  }

  open(path = "") {
    return this.page.goto(`${this.url}/#/projects/${this.project}${path && "/"}${path}`);
  }

  getMetric(label) {
    return this.page.getByLabel(label, { exact: true });
  }

  getButton(name, container = this.page) {
    return container.getByRole("button", { name, exact: true });
  }

  click(name) {
    return this.getButton(name).first().click();
  }

  confirm(name) {
    return this.getButton(name, this.dialog).click();
  }

  selectAll() {
    return this.page.getByRole("checkbox", { name: "Select all" }).check();
  }

  async browse(subscription, expectedStatus = /^Browsed/) {
    if (subscription) await this.open(`subscriptions/${subscription}`);
    await this.click("Browse");
    await expect(this.status).toHaveText(expectedStatus, { timeout: 30_000 });
  }

  async pull(count) {
    await this.page.getByRole("textbox", { name: "Messages to pull" }).fill(String(count));
    await this.click("Pull");
  }

  chooseFile(name, contents, container = this.dialog) {
    return container
      .locator("input[type=file]")
      .setInputFiles({ name, mimeType: "application/octet-stream", buffer: Buffer.from(contents) });
  }

  async download(startDownload) {
    const [download] = await Promise.all([this.page.waitForEvent("download"), startDownload()]);
    return readFileSync(await download.path());
  }
}
