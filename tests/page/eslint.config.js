// Paths are relative to the repository's root, where `npm run lint` runs ESLint.

import js from "@eslint/js";
import globals from "globals";

const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "createContextualFragment", "srcdoc"];

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": ["error", { destructuring: "all" }] } },
  {
    files: ["crates/server/page/*.js", "web/demo/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-syntax": [
        "error",
        { selector: `Identifier[name=/^(${MARKUP.join("|")})$/]`, message: "Build nodes, so that text stays text." },
      ],
    },
  },
  // Tests hold functions that run in the browser.
  { files: ["tests/page/*.js"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
