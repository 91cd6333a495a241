import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  // The page's files are joined into one script.
  { files: ["cli/src/view/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
  { files: ["integration-tests/browser/*.js"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
