import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { useSite } from "./harness.js";

const PHONE = { viewport: { width: 360, height: 640 }, isMobile: true, hasTouch: true };

describe("access", () => {
  const site = useSite("--alias", "a-model-with-a-long-name-".repeat(4));

  it("sends on Enter, but not on Shift+Enter, within a composition or with nothing to send", async (t) => {
    const chat = await site.open(t);
    const { keyboard } = chat.page;
    chat.willSay("Fine");
    await chat.draft.and(chat.page.locator(":focus")).waitFor();
    await keyboard.press("Enter");
    await keyboard.type("one");
    await keyboard.press("Shift+Enter");
    const input = await chat.page.context().newCDPSession(chat.page);
    await input.send("Input.imeSetComposition", { text: "に", selectionStart: 1, selectionEnd: 1 });
    await input.send("Input.dispatchKeyEvent", { type: "rawKeyDown", key: "Enter", windowsVirtualKeyCode: 13 });
    await keyboard.insertText("二");
    await keyboard.press("Enter");
    await chat.idle();
    assert.deepEqual(await chat.bodies.allTextContents(), ["one\n二", "Fine"]);
    assert.equal(chat.requests.length, 1);
  });

  it("reaches every control by Tab, with the focus in sight and never lost", async (t) => {
    const chat = await site.open(t);
    const { keyboard } = chat.page;
    const focused = chat.page.locator(":focus");
    await chat.exchange("Hi", "[link](https://a.invalid)\n```\ncode\n```");
    for (const name of ["Regenerate", "code", "Copy", "link", "Conversation", "Settings", "New chat"]) {
      await keyboard.press("Shift+Tab");
      const seen = await focused.evaluate((n) => [n.ariaLabel ?? n.textContent, getComputedStyle(n).outlineStyle]);
      assert.deepEqual(seen, [name, "solid"]);
    }
    await keyboard.press("Tab");
    await keyboard.press("Enter");
    await chat.page.getByLabel("System prompt").and(focused).waitFor();
    await keyboard.press("Escape");
    await chat.button("Settings").and(focused).waitFor();
    await chat.button("Regenerate").press("Enter");
    await chat.button("Send").and(focused).waitFor();
  });

  it("tells a screen reader who speaks, and the reply once, without its marks", async (t) => {
    const chat = await site.open(t);
    await chat.exchange("Hi", "# Title\nSome **bold** words");
    assert.deepEqual(await chat.page.getByRole("heading", { level: 2 }).allTextContents(), ["You", "Model"]);
    assert.match(await chat.page.locator("[aria-live]").textContent(), /^Title\s+Some bold words\s*$/);
    assert.equal(await chat.page.locator("[aria-busy=true]").count(), 0);
  });

  it("fits a phone, whatever the reply holds", async (t) => {
    const word = "w".repeat(70);
    const table = `${"| heading ".repeat(8)}\n${"|-".repeat(8)}`;
    const reply = [word, `\`${word}\``, `\`\`\`${word}\n${word}\n\`\`\``, table, `${"1. ".repeat(20)}deep`];
    const chat = await site.open(t, PHONE);
    chat.willSay(reply.join("\n\n"));
    await chat.draft.fill(word);
    await chat.button("Send").tap();
    await chat.reply.getByText("deep").waitFor();
    await chat.idle();
    const widths = await chat.page.locator("html, #scroller").evaluateAll((nodes) => nodes.map((n) => n.scrollWidth));
    assert.deepEqual(widths, [360, 360]);
    for (const name of ["New chat", "Settings", "Send"]) {
      const { x, y, width, height } = await chat.button(name).boundingBox();
      assert.ok(x + width <= 360 && y + height <= 640 && height >= 44, name);
    }
  });

  for (const colorScheme of ["light", "dark"]) {
    it(`has ${colorScheme} colours with WCAG's contrast`, async (t) => {
      const chat = await site.open(t, { colorScheme });
      await chat.exchange("Hi", "Text, `code` and [link](https://a.invalid)\n> quote");
      const pairs = await chat.page.locator("p, a, code, footer, button").evaluateAll((nodes) =>
        nodes.map((node) => {
          let ground = node;
          while (getComputedStyle(ground).backgroundColor === "rgba(0, 0, 0, 0)") ground = ground.parentElement;
          return [getComputedStyle(node).color, getComputedStyle(ground).backgroundColor];
        }),
      );
      assert.equal(luminance(pairs[0][1]) < 0.5, colorScheme === "dark");
      for (const pair of pairs) {
        const [a, b] = pair.map((colour) => luminance(colour) + 0.05);
        assert.ok(Math.max(a / b, b / a) >= 4.5, pair.join(" on "));
      }
    });
  }
});

function luminance(colour) {
  const linear = (c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
  const [r, g, b] = colour.match(/\d+/g).map((byte) => linear(byte / 255));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b;
}
