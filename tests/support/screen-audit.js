// Checks for every screen, in both themes and at three widths. If SCREENSHOTS is set, each is saved in that directory.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { expect } from "@playwright/test";

const axeSource = readFileSync(createRequire(import.meta.url).resolve("axe-core"), "utf8");
/** axe is slow, so it runs once per theme, including the narrowest layout. */
const AXE_VARIANTS = new Set(["light 1440", "dark 390"]);

/** Returns the elements whose content overflows horizontally. */
function findOverflowingElements() {
  const elements = document.querySelectorAll("html, .top, main, dialog, .card, .details, .virtual-list");
  return [...elements]
    .filter((element) => element.scrollWidth > element.clientWidth + 1)
    .map((element) => `${element.tagName} ${element.className}`);
}

/** Returns the table headers that are not aligned with their column. */
function findMisalignedHeaders() {
  const getLeft = (element) => element.getBoundingClientRect().left;
  return [...document.querySelectorAll("[role=table], [role=grid]")].flatMap((table) => {
    const [headerCells, firstRowCells] = [...table.querySelectorAll("[role=row]")].map((row) => [...row.children]);
    return headerCells
      .filter((cell, column) => firstRowCells && Math.abs(getLeft(cell) - getLeft(firstRowCells[column])) > 1)
      .map((cell) => cell.textContent);
  });
}

/** Waits until `readyLocator` is visible, and then checks layout and accessibility. */
export async function auditScreen(name, readyLocator) {
  const page = readyLocator.page();
  await expect(readyLocator.first(), name).toBeVisible({ timeout: 30_000 });
  await page.evaluate(`window.axe || (() => { ${axeSource} })(); 0`);
  for (const width of [390, 1024, 1440]) {
    await page.setViewportSize({ width, height: 900 });
    // Charts are redrawn shortly after a resize.
    for (const findDefects of [findOverflowingElements, findMisalignedHeaders])
      await expect.poll(() => page.evaluate(findDefects), `${name} at ${width}`).toEqual([]);
    for (const colorScheme of ["dark", "light"]) {
      await page.emulateMedia({ colorScheme });
      if (process.env.SCREENSHOTS)
        await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}, ${colorScheme} ${width}.png`) });
      if (!AXE_VARIANTS.has(`${colorScheme} ${width}`)) continue;
      const { violations } = await page.evaluate("axe.run({ resultTypes: ['violations'] })");
      expect
        .soft(
          violations.map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 120)}`),
          `${name}, ${colorScheme} at ${width}`,
        )
        .toEqual([]);
    }
  }
}
