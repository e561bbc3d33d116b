const browser = ["document", "getComputedStyle", "devicePixelRatio", "innerWidth", "innerHeight", "matchMedia",
  "addEventListener", "history", "location", "URLSearchParams", "TextEncoder", "setTimeout", "clearTimeout"];

module.exports = [
  {
    files: ["report/page/**/*.js"],
    languageOptions: { sourceType: "script", globals: Object.fromEntries(browser.map((name) => [name, "readonly"])) },
    rules: {
      ...require("@eslint/js").configs.recommended.rules,
      eqeqeq: "error",
      "no-shadow": "error",
      "no-var": "error",
      "no-eval": "error",
      // A name must never become markup.
      "no-restricted-properties": ["error", ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property }))],
    },
  },
];
