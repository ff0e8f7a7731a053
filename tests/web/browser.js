// Headless Chromium as a filter: each line in names a step and its arguments, and each line out is its result.
import { execFileSync } from "node:child_process";
import { createInterface } from "node:readline";

import { chromium } from "playwright-core";

const executablePath =
  process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
const page = await browser.newPage({ viewport: { width: 1300, height: 900 }, reducedMotion: "reduce" });
page.setDefaultTimeout(60_000);

/** @type {string[]} What a sound page never does. */
const faults = [];
page.on("pageerror", (error) => faults.push(`threw ${error.stack}`));
page.on("dialog", (dialog) => faults.push(`alerted ${dialog.message()}`));
page.on(
  "console",
  (message) => message.text().includes("Content Security Policy") && faults.push(message.text()),
);
page.on("request", (request) => {
  const isOwn = new URL(request.url()).origin === new URL(page.url()).origin || request.isNavigationRequest();
  if (!isOwn) faults.push(`fetched ${request.url()}`);
});

/** @type {Record<string, (...given: string[]) => unknown>} */
const steps = {
  open: (url) => page.goto(url).then(() => null),
  url: () => page.url(),
  click: (selector) => page.locator(selector).click(),
  fill: (selector, text) => page.locator(selector).fill(text),
  press: (key) => page.keyboard.press(key),
  see: (selector) => page.locator(selector).first().waitFor(),
  lose: (selector) => page.locator(selector).first().waitFor({ state: "hidden" }),
  typed: (selector) => page.locator(selector).inputValue(),
  texts: (selector) => page.locator(selector).allInnerTexts(),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [step, ...given] = JSON.parse(line);
  try {
    console.log(JSON.stringify({ value: await steps[step](...given), faults }));
  } catch (error) {
    console.log(
      JSON.stringify({ faults: [...faults, String(error), await page.locator("body").innerText()] }),
    );
  }
}
await browser.close();
