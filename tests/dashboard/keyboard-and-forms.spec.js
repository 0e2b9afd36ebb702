// Keyboard navigation, form input and layout stability.
import { generateArray } from "../support/api.js";
import { expect, test } from "../support/fixtures.js";

test("focus stays on a button that was pressed, and Ctrl+K reaches the page's own actions", async ({
  ui,
  api,
  page,
}) => {
  await api.createSubscription("workers", "orders");
  await ui.open("topics/orders");
  await ui.body.fill("one");
  await ui.getButton("Publish").focus();
  for (let press = 0; press < 2; press++) {
    const pendingResponse = page.waitForResponse(/:publish$/);
    await page.keyboard.press("Enter");
    const { messageIds } = await (await pendingResponse).json();
    await expect(page.getByText(`Published message ${messageIds[0]}.`)).toBeVisible();
    await expect(ui.getButton("Publish")).toBeFocused();
  }
  await ui.getButton("Tail").press("Enter");
  await expect(ui.getButton("Pause")).toBeFocused();

  await ui.open("subscriptions/workers");
  await expect(ui.backlog).toHaveText("2");
  const runPaletteCommand = async (query) => {
    await page.keyboard.press("Control+k");
    await ui.dialog.getByRole("combobox").fill(query);
    await page.keyboard.press("Enter");
  };
  await runPaletteCommand("browse");
  await expect(ui.rows).toHaveCount(2);
  await runPaletteCommand("new snap");
  await expect(ui.dialog).toHaveAccessibleName("New snapshot");
  await page.keyboard.press("Escape");
  await runPaletteCommand("settings");
  await expect(ui.dialog.getByLabel("Ack deadline")).toBeFocused();
  await page.keyboard.press("Control+k");
  await expect(ui.dialog).toHaveAccessibleName("Settings of workers");
});

test("a form drops nothing that is typed", async ({ ui, api }) => {
  await api.createSubscription("workers", "orders");
  await ui.open("subscriptions/workers");
  await ui.click("Settings");
  await ui.dialog.getByLabel("Maximum delivery attempts").fill("7");
  await ui.confirm("Save");
  await expect(ui.dialog).toContainText("Dead-letter topic is required.");
  await ui.dialog.getByLabel("Dead-letter topic").fill("orders");
  await ui.confirm("Clone…");
  await ui.confirm("Create");
  await expect(ui.main).toContainText("Created the subscription workers-copy.");
  expect((await api.callMethod("GET", "subscriptions/workers-copy")).deadLetterPolicy.maxDeliveryAttempts).toBe(7);
});

test("the gcloud script names the nested settings that it omits", async ({ ui, api }) => {
  await api.createSubscription("files", "orders", { cloudStorageConfig: { bucket: "raw", maxDuration: "120s" } });
  await ui.open();
  await ui.click("Import / export");
  expect(String(await ui.download(() => ui.click("Export gcloud script")))).toContain(
    "# Left out: cloudStorageConfig of files",
  );
  await ui.dialog.getByLabel("Keep push endpoints, exports and ingestion").check();
  const script = String(await ui.download(() => ui.click("Export gcloud script")));
  expect(script.match(/(?<=next command: ).*/g)).toEqual(["cloudStorageConfig.maxDuration"]);
});

test("selecting a row does not move the table", async ({ ui, api, page }) => {
  await api.createSubscription("workers", "orders");
  await api.publish("orders", generateArray(30, String));
  await ui.browse("workers");
  for (const width of [1500, 1440, 1366, 1280, 390]) {
    await page.setViewportSize({ width, height: 900 });
    const getGridTop = () =>
      ui.grid.evaluate(
        (grid) => grid.getBoundingClientRect().top - grid.closest(".messages").getBoundingClientRect().top,
      );
    const initialTop = await getGridTop();
    await ui.rows.first().getByRole("checkbox").check();
    await expect(ui.rowCount).toHaveText(/^1 selected/);
    expect(await getGridTop(), `at ${width}`).toBe(initialTop);
    await ui.rows.first().getByRole("checkbox").uncheck();
    await expect(ui.rowCount).toHaveText("30 rows");
  }
});

test("pulled rows are still acked after a seek", async ({ ui, api }) => {
  const { name } = await api.createSubscription("workers", "orders");
  await api.publish("orders", generateArray(10, String));
  await api.callMethod("PUT", "snapshots/saved", { subscription: name });
  await ui.open("subscriptions/workers");
  await ui.pull(4);
  await expect(ui.status).toHaveText(/^Pulled 4/);
  await api.callMethod("POST", "subscriptions/workers:seek", { snapshot: api.getResourceName("snapshots", "saved") });
  await ui.selectAll();
  await ui.click("Ack");
  await expect(ui.status).toHaveText("Acked 4 messages.");
  expect(await api.pull("workers")).toHaveLength(6);
});
