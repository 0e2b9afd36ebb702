// The main workflow in the system's Firefox. Playwright drives only its own build of that, so Puppeteer does.
import { gzipSync } from "node:zlib";
import { launch } from "puppeteer-core";
import { decodeText } from "../support/api.js";
import { firefoxOptions } from "../support/browser.js";
import { expect, test } from "../support/fixtures.js";

test.skip(!firefoxOptions.executablePath && !process.env.CI, "skipped: Firefox is not installed");

test("Firefox publishes, watches the backlog, browses, searches, decodes and redrives", async ({
  api,
  registerCleanup,
}) => {
  test.slow();
  const { browser } = await registerCleanup(
    launch(firefoxOptions).then((browser) => ({ browser, stop: () => browser.close() })),
  );
  const page = await browser.newPage();
  const pageErrors = [];
  page.on("pageerror", (error) => pageErrors.push(error.message));
  const locateByRole = (role, name, containerSelector = "") =>
    page.locator(`${containerSelector} ::-p-aria([name="${name}"][role="${role}"])`);
  const expectText = (selector, expected) =>
    expect
      .poll(() => page.$$eval(selector, (elements) => elements.map((element) => element.textContent).join("|")))
      .toMatch(expected);
  const ROW_SELECTOR = "[role=grid] [role=rowgroup] [role=row]";

  await api.createSubscription("workers", "orders", { deadLetterTopic: "dead" });
  await api.createSubscription("inbox", "dead");
  await page.goto(`${api.url}/#/projects/${api.project}`);
  await locateByRole("link", "orders", "nav").click();
  await locateByRole("textbox", "Message body").fill("by hand");
  await locateByRole("button", "Publish").click();
  await expectText("[role=status]", /Published message \d+\./);
  await api.publish("orders", [{ data: gzipSync('{"squeezed":true}'), attributes: { kind: "zip" } }]);

  await locateByRole("link", "workers", "nav").click();
  await expectText("[aria-label=Backlog]", /^2$/);
  await api.nackUntilDeadLettered("workers");
  await expectText("[aria-label=Redeliveries]", /^8$/);

  await locateByRole("link", "inbox", "nav").click();
  await expectText("h1", /^inbox/);
  await locateByRole("button", "Browse").click();
  await expectText("[role=status]", /^Browsed 2/);
  await locateByRole("searchbox", "Search messages").fill('attributes.kind = "zip"');
  await expectText(".row-count", /^1 of 2/);
  await page.locator(ROW_SELECTOR).click();
  await expectText("[aria-label='Message details']", /squeezed/);
  await locateByRole("button", "Redrive").click();
  await locateByRole("button", "Redrive", "dialog").click();
  await expectText("[role=status]", /Republished 1 message/);
  expect([(await api.pull("workers")).map(({ message }) => message.attributes), pageErrors]).toEqual([
    [{ kind: "zip" }],
    [],
  ]);
  expect((await api.pull("inbox")).map(decodeText)).toEqual(["by hand"]);
});
